// Empty does nothing. Its run time is the least that any Go command can take.
package main

func main() {}
