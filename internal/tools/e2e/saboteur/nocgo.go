//go:build !cgo

package main

import "log"

func main() { log.Fatal("the saboteur needs cgo") }
