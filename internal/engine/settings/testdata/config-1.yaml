# A config of version 1, with every key. Users have such files, so this one is never edited.
version: 1
target:
  machine: ssh://root@a:2222
  device: acme0
  port: 2
  gid_index: 3
  mtu: 1024
peer:
  machine: host
  device: acme1
  port: 1
  gid_index: 0
  mtu: 2048
dedicated: true
ssh_config: lab/ssh_config
