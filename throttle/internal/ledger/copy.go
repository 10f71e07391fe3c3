package ledger

import (
	"cmp"
	"slices"
)

// Copy returns a budget in memory that starts as this one, without its keys and its abandoned grants.
func (l *Ledger) Copy() (*Ledger, error) {
	copied := &Ledger{Settings: l.Settings, at: l.at, inherited: map[string][]byte{}}
	err := copied.root.decode(l.root.encode())
	copied.root.open = slices.DeleteFunc(copied.root.open, l.isAbandoned)
	return copied, cmp.Or(err, l.exists())
}

// ForgetCallers drops a copy's waiters and running work.
func (l *Ledger) ForgetCallers() { l.root.tickets, l.root.open = nil, nil }

// Inherit gives a copy the record of one of its keys.
func (l *Ledger) Inherit(id string, record []byte) { l.inherited[id] = slices.Clone(record) }

// MayHaveKeys is false if there is no key to look for.
func (l *Ledger) MayHaveKeys() bool {
	r := &l.root
	return len(r.keyRules.rules) > 0 || len(r.limit.keyUnits) > 0 || r.keptKeys.count > 0
}

// VisitKeys is for a budget in memory what Keys is for a store.
func (l *Ledger) VisitKeys(visit func(id string, record []byte)) {
	for name, k := range l.keys {
		visit(KeyID(name), l.encodeKey(k))
	}
}
