#!/usr/bin/env bash
# Run the smoke scenarios under Debian's own kernel in qemu, under Yama, as a user who is not root.
#   platforms/boot.sh amd64|arm64 [SCENARIO...]
# It needs a Debian host with Python 3.11, uv, cpio and qemu. The guest has no network and no /dev/fd.
set -euo pipefail
cd "$(dirname "$0")/.."
arch=$1 work=$PWD/.tools/qemu/$1
shift
case $arch in
  amd64) cpu=x86_64 console=ttyS0 machine=(-cpu max) ;;
  arm64) cpu=aarch64 console=ttyAMA0 machine=(-M virt -cpu cortex-a72) ;;
  *) echo "give amd64 or arm64" >&2; exit 2 ;;
esac
root=$work/root

if [ ! -e "$work/vmlinuz" ]; then
  # apt keeps its lists and downloads here, and takes the system to be empty.
  mkdir -p "$work"/{lists/partial,cache/archives/partial,kernel} "$root"
  : >"$work/status"
  apt=(-o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o "Dir::State::Lists=$work/lists"
    -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work/cache" -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)")
  apt-get "${apt[@]}" -qq update
  apt-get "${apt[@]}" -qq --download-only --no-install-recommends install python3 busybox-static libstdc++6
  for package in "$work"/cache/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
  image=$(apt-cache "${apt[@]}" depends "linux-image-$arch" | awk '/Depends/ { print $2; exit }')
  (cd "$work/kernel" && apt-get "${apt[@]}" -qq download "$image" && dpkg-deb -x ./*.deb .)
  find "$work/kernel" -name '*_diag.ko' -exec cp {} "$root" \;
  cp "$work"/kernel/boot/vmlinuz-* "$work/vmlinuz"
  rm -rf "$work/kernel" "$root/usr/share"
fi

site=$root/usr/lib/python3/dist-packages
rm -rf "$site"
uv pip install -q --python-platform "$cpu-manylinux_2_36" --python-version 3.11 --target "$site" .
rm -rf "${site:?}/bin"
python3 -m compileall -q -j0 --invalidation-mode unchecked-hash -s "$root" -p / "$root/usr/lib" >/dev/null || true

cat >"$root/init" <<INIT
#!/bin/busybox sh
/bin/busybox mkdir -p /proc /dev /tmp /applets && /bin/busybox --install -s /applets
export PATH=/usr/bin:/applets HOME=/tmp TERM=dumb
ln -sf busybox /bin/sh
mount -t proc none /proc; mount -t devtmpfs none /dev; mount -t tmpfs none /tmp
mkdir /dev/shm; mount -t tmpfs none /dev/shm; ip link set lo up
for module in unix_diag inet_diag tcp_diag; do insmod /\$module.ko; done
echo 1 >/proc/sys/kernel/yama/ptrace_scope
echo user:x:1000:1000::/tmp:/bin/sh >/etc/passwd; echo user:x:1000: >/etc/group
cd /tmp; uname -srm
su -p user -c 'python3 -m hangcheck doctor; python3 -m hangcheck smoke $*; echo "smoke: status \$?"' | cat
poweroff -f
INIT
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"

timeout 1h "qemu-system-$cpu" "${machine[@]}" -smp 2 -m 2G -nic none -nographic -no-reboot \
  -kernel "$work/vmlinuz" -initrd "$work/initrd" -append "console=$console quiet panic=-1" </dev/null |
  tee "$work/log"
grep -q "smoke: status 0" "$work/log"
