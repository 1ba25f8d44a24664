// Package lab runs on the host. It keeps a target and its plugin processes fit for the next
// spec, and says what went wrong with them during the last one.
//
// lab.go is what the engines see, and recovery.go says what is replaced after what. The
// targets are in target, and the monitors in internal/monitor. image makes what a guest boots,
// with debian, kbuild and kmod, and adapter plugs its device in. fabric and sharedhost serve real
// machines, and launch starts a plugin on this one.
package lab
