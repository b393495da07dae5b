#!/usr/bin/env bash
# Usage: abi.sh check|record LIBRARY
# Compares the ABI of tickrelay.h and the shared library, on 64-bit Linux, with abi.txt. Lines may only be added.
set -euo pipefail
export LC_ALL=C
sdk=$(dirname "${BASH_SOURCE[0]}")/..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

echo '#include <tickrelay.h>' >"$work/abi.c"
gcc -I"$sdk/include" -g -fno-eliminate-unused-debug-types -aux-info "$work/functions" -c "$work/abi.c" -o "$work/abi.o"
{
	nm -D --defined-only "$2" | awk '$2 == "T" { print "symbol " $3 }'
	sed -n 's|^.*tickrelay\.h.*\*/ extern \(.*\);|function \1|p' "$work/functions"
	readelf --debug-dump=info "$work/abi.o" | awk '
		/DW_TAG_/ { tag = $NF }
		/DW_AT_name/ { name = $NF }
		tag ~ /enumerator/ && /DW_AT_const_value/ && name ~ /^TR_/ { print "enum " name " " $NF }'
	# Each field, with its offset and its type. The structs that never grow also give their size.
	sed -n 's/^typedef struct \(tr_[a-z_]*\) {$/char size_of_\1[sizeof(\1)];/p' "$sdk/include/tickrelay.h" >>"$work/abi.c"
	clang -I"$sdk/include" -fsyntax-only -Xclang -fdump-record-layouts "$work/abi.c" | awk -F ' *[|] *' '
		/[|] struct / { split($2, words, " "); record = words[2] }
		record ~ /^tr_/ && /[|]   [a-z]/ { print "field " record " " $1 + 0 " " $2 }
		record ~ /^tr_(propert|state_id)/ && /sizeof=/ { print "size " record " " $2 }'
} | sort -u >"$work/now"

if comm -23 "$sdk/abi.txt" "$work/now" | grep .; then
	echo "These parts of the ABI have changed or gone, which breaks shipped games." >&2
	exit 1
elif [[ $1 == record ]]; then
	cp "$work/now" "$sdk/abi.txt"
elif comm -13 "$sdk/abi.txt" "$work/now" | grep .; then
	echo "These parts of the ABI are new: run make c-abi, and commit sdk/c/abi.txt." >&2
	exit 1
fi
