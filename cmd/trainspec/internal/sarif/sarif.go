// Package sarif gives diagnostics the shape of a SARIF 2.1.0 log, for code scanning.
package sarif

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/trainspec/trainspec/spec"
)

// Object is a part of the log, ready for JSON.
type Object = map[string]any

const schemaURI = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

// escape doubles braces, since SARIF reads single ones as placeholders.
var escape = strings.NewReplacer("{", "{{", "}", "}}").Replace

// New makes a log of one run of the tool. Code scanning refuses a result without a place, so one that has none gets the path's.
func New(diagnostics spec.Diagnostics, path, version string) Object {
	results := []Object{}
	for _, d := range diagnostics {
		result := Object{"ruleId": cmp.Or(d.Rule, invalidSpec), "level": d.Severity, "message": Object{"text": escape(d.Message())}}
		at := cmp.Or(d.Location, &spec.Location{File: path, Line: 1, Column: 1, EndLine: 1, EndColumn: 1})
		result["locations"] = []Object{{"physicalLocation": physicalLocation(at)}}
		results = append(results, result)
	}
	return Object{"$schema": schemaURI, "version": "2.1.0", "runs": []Object{{
		"tool":       Object{"driver": Object{"name": "trainspec", "version": version, "rules": allRules()}},
		"columnKind": "unicodeCodePoints",
		"results":    results,
	}}}
}

func physicalLocation(at *spec.Location) Object {
	uri := url.URL{Path: filepath.ToSlash(at.File)}
	if filepath.IsAbs(at.File) {
		uri.Scheme = "file"
	}
	return Object{
		"artifactLocation": Object{"uri": uri.String()},
		"region":           Object{"startLine": at.Line, "startColumn": at.Column, "endLine": at.EndLine, "endColumn": at.EndColumn},
	}
}
