// Package nic is the software NIC: one port with RC, XRC and UD transports, as a state
// machine on an injected clock. It knows no queue format. Its owner supplies
// queues and memory, calls it from the clock's own thread, and chooses all numbers.
//
// It runs in a plugin on the host, under the model (model) or an emulated device (emulated), which qemuproxy links
// to a guest. sim is its virtual time, and softdevice the device service of both.
package nic
