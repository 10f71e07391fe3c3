package item

import "slices"

// HasCSV reports whether any of the files is read as CSV.
func (in *Input) HasCSV(f Format) bool {
	return slices.ContainsFunc(in.paths, func(path string) bool { return f.kindOf(path).isTable() })
}

// Columns lists the names in {name} marks, for Format.Columns.
func (t *Template) Columns() []string { return Format{Selectors: t.Selectors()}.columns() }
