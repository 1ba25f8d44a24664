# Runs in a guest, whose changes to the host's files stay in its memory.
number=$1 type=$2 dir=$3

ip address add "198.51.100.$number/24" dev eth0
ip link set eth0 up
# The guest's first device stays, on a link that leads nowhere.
rdma link add "${type}1" type "$type" netdev eth0

mkdir -p /run/sshd /sys/fs/cgroup/logins
chmod 755 /run/sshd
chown 0 /run/sshd
rm -f /etc/shadow /etc/passwd
cat >/etc/passwd <<END
root:*:0:0::/:/bin/sh
sshd:*:4241:4241::/run/sshd:/bin/false
user:*:4242:4242::/:/bin/sh
END
printf '%s:*:::::::\n' root user >/etc/shadow
install -m 600 "$dir/host_key" /run/host_key
install -m 644 "$dir/user_key.pub" /run/authorized_keys
cat >/run/sshd_config <<END
HostKey /run/host_key
AuthorizedKeysFile /run/authorized_keys
StrictModes no
LogLevel ERROR
KexAlgorithms curve25519-sha256
SetEnv TMPDIR=/run/scratch
END
mkdir /run/scratch
mount -t tmpfs -o mode=1777 tmpfs /run/scratch
