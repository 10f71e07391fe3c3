package httplimit

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// StatesError reports whether body is a JSON object with an "error" or "errors"
// that is not empty, false or zero, or with "ok" or "success" false.
func StatesError(body []byte) bool {
	statesError, _ := readEnvelope(body)
	return statesError
}

// OnlyError reports whether body states an error and has no data beside it.
// A record that merely has an error field, such as a failed job's, is data.
func OnlyError(body []byte) bool {
	statesError, holdsNoData := readEnvelope(body)
	return statesError && holdsNoData
}

// trimBody returns body as UTF-8, without a byte order mark or surrounding spaces.
func trimBody(body []byte) []byte {
	body, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), body) // it replaces what it cannot decode
	return bytes.TrimSpace(body)
}

// OnlyMessage reports whether body is a JSON object with a message, and no data beside it.
func OnlyMessage(body []byte) bool {
	_, holdsNoData := readEnvelope(body)
	return holdsNoData && complaintIn(body).message != ""
}

// envelopeFields describe an answer, rather than hold its data. So does any name
// that starts with "error". They are in lower case, without "_" or "-".
var envelopeFields = strings.Fields(`ok success status statuscode code type message messages msg reason detail details
	description title note information warning warnings extensions meta responsemetadata needed provided
	retryafter parameters requestid traceid timestamp documentationurl`)

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// readEnvelope judges a body that is a whole JSON object. It holds no data if it has only
// envelope fields and blanks, and does not say that it succeeded.
func readEnvelope(body []byte) (statesError, holdsNoData bool) {
	body = trimBody(body)
	if !bytes.HasPrefix(body, []byte("{")) {
		return false, false
	}
	holdsNoData = true
	for key, value := range gjson.ParseBytes(body).ForEach {
		name := withoutSeparators.Replace(strings.ToLower(key.Str))
		switch {
		case name == "error" || name == "errors":
			statesError = statesError || !isBlank(value, 0) && value.Type != gjson.False && (value.Type != gjson.Number || value.Num != 0)
		case name == "ok" || name == "success":
			statesError = statesError || value.Type == gjson.False
			holdsNoData = holdsNoData && value.Type != gjson.True
		case name == "status" && strings.EqualFold(value.Str, "ok"),
			// GraphQL puts a null in "data" for each field that failed.
			!strings.HasPrefix(name, "error") && !slices.Contains(envelopeFields, name) && !isBlank(value, 1):
			holdsNoData = false
		}
	}
	// Unlike gjson's check, this one does not recurse, and refuses deep nesting.
	valid := (statesError || holdsNoData) && json.Valid(body)
	return statesError && valid, holdsNoData && valid
}

// isBlank reports whether value is null or empty, or holds only such values down to a depth.
func isBlank(value gjson.Result, depth int) bool {
	if value.Type != gjson.JSON {
		return value.String() == ""
	}
	for _, member := range value.ForEach {
		if depth == 0 || !isBlank(member, depth-1) {
			return false
		}
	}
	return true
}
