package llm

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// Allowances, in tokens, for input whose size says little about its price.
const (
	imageTokens = 5_000
	fileTokens  = 50_000
	// Providers add a prompt of their own to a request with tools.
	toolsTokens = 1_000
)

// blockTokens holds the allowance for each type of content block.
var blockTokens = map[string]int64{
	"image": imageTokens, "image_url": imageTokens, "input_image": imageTokens, "computer_screenshot": imageTokens,
	"document": fileTokens, "file": fileTokens, "input_file": fileTokens, "input_audio": fileTokens,
}

// encodedFile matches the start of a data URL, or of a PNG, JPEG, GIF, WebP, WAV, MP3, MP4 or PDF in base64.
var encodedFile = regexp.MustCompile(`^(data:[\w/+.-]+;base64,|iVBOR|/9j/|R0lGOD|UklGR|SUQz|AAAA.GZ0eX|JVBER)`)

// estimate returns more tokens than a JSON text is likely to be billed as. It
// goes from string to string, so that no nesting can slow it.
func estimate(document string) (tokens int64) {
	var name string // the string before, which names a value
	for {
		between, _, found := strings.Cut(document, `"`)
		tokens += textTokens(strings.Trim(between, "[]{},: \t\r\n"))
		if !found {
			return tokens
		}
		literal := gjson.Parse(document[len(between):])
		document = document[len(between)+len(literal.Raw):]
		tokens += stringTokens(name, literal.Str)
		name = literal.Str
	}
}

func stringTokens(name, value string) int64 {
	switch name {
	case "type":
		return blockTokens[value] + textTokens(value)
	case "tools", "functions":
		return toolsTokens + textTokens(value)
	case "mimeType", "mime_type":
		if strings.HasPrefix(value, "image/") {
			return imageTokens
		}
		return fileTokens
	case "data", "url", "image_url", "file_data":
		if encodedFile.MatchString(value) {
			return 0 // its block has the allowance
		}
	}
	return textTokens(value)
}

// textTokens counts a token for each byte, which no tokenizer passes. Small
// letters and spaces count half, since tokenizers join them into words.
func textTokens(text string) int64 {
	halves := 2 * len(text)
	for i := range len(text) {
		if text[i] == ' ' || 'a' <= text[i] && text[i] <= 'z' {
			halves--
		}
	}
	return int64(halves+1) / 2
}
