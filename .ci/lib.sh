# shellcheck shell=bash
# For steps to source: . .ci/lib.sh

# apt_install PACKAGE... installs those Debian packages that are missing.
apt_install() {
	local package missing=() as_root=()
	for package in "$@"; do
		[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || as_root=(sudo)
	"${as_root[@]}" apt-get update -qq
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
