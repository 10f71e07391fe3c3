package feedback

// Contacts is a process's own view of hosts.
type Contacts struct{}
