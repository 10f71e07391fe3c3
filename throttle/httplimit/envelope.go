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
	root := objectIn(body)
	return statesError(root) && json.Valid([]byte(root.Raw))
}

// OnlyError reports whether body states an error and has no data beside it.
// A record that merely has an error field, such as a failed job's, is data.
func OnlyError(body []byte) bool {
	root := objectIn(body)
	return holdsNoData(root) && statesError(root)
}

// trimBody returns body as UTF-8, without a byte order mark or surrounding spaces.
func trimBody(body []byte) []byte {
	body, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), body) // it replaces what it cannot decode
	return bytes.TrimSpace(body)
}

// OnlyMessage reports whether body is a JSON object with a message, and no data beside it.
func OnlyMessage(body []byte) bool {
	return holdsNoData(objectIn(body)) && complaintIn(body).message != ""
}

// objectIn returns the JSON object that body starts with, or an empty result.
func objectIn(body []byte) gjson.Result {
	body = trimBody(body)
	if !bytes.HasPrefix(body, []byte("{")) {
		return gjson.Result{}
	}
	return gjson.ParseBytes(body)
}

func statesError(root gjson.Result) bool {
	for key, value := range root.ForEach {
		switch strings.ToLower(key.Str) {
		case "error", "errors":
			if !isBlank(value, 0) && value.Type != gjson.False && (value.Type != gjson.Number || value.Num != 0) {
				return true
			}
		case "ok", "success":
			if value.Type == gjson.False {
				return true
			}
		}
	}
	return false
}

// envelopeFields describe an answer, rather than hold its data. So does any name
// that starts with "error". They are in lower case, without "_" or "-".
var envelopeFields = strings.Fields(`ok success status statuscode code type message messages msg reason detail details
	description title note information warning warnings extensions meta responsemetadata needed provided
	retryafter parameters requestid traceid timestamp documentationurl`)

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// holdsNoData reports whether root is a whole object that has only envelope
// fields and blanks. One that says it succeeded counts as data.
func holdsNoData(root gjson.Result) bool {
	for key, value := range root.ForEach {
		name := withoutSeparators.Replace(strings.ToLower(key.Str))
		if (name == "ok" || name == "success") && value.Type == gjson.True || name == "status" && strings.EqualFold(value.Str, "ok") {
			return false
		}
		// GraphQL puts a null in "data" for each field that failed.
		if !strings.HasPrefix(name, "error") && !slices.Contains(envelopeFields, name) && !isBlank(value, 1) {
			return false
		}
	}
	// Unlike gjson's check, this one does not recurse, and refuses deep nesting.
	return json.Valid([]byte(root.Raw))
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
