// Package nic is the software NIC: one port with RC, XRC, UC and UD transports, as a state
// machine on an injected clock. It knows no queue format. Its owner supplies
// queues and memory, calls it from the clock's own thread, and chooses all numbers.
//
// It runs in a plugin on the host, under the model (model) or an emulated device (emulated), which vfiouser or
// qemuproxy links to a guest; qemulink is what those two share. sim is its virtual time, and softdevice the device
// service of the model and the devices.
package nic
