//go:build !cgo

package main

import "log"

func main() { log.Fatal("crashplugin needs cgo") }
