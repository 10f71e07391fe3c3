# usage: bash slidinglog.bash LOG COUNT SECONDS
#
# What thr wait replaces: waits until fewer than COUNT times in LOG fall in the
# last SECONDS, then adds the present one. It starts only flock and awk.
log=$1 count=$2 period=$3
exec 9>>"$log"
while :; do
	flock 9 || exit
	delay=$(awk -v now="$EPOCHREALTIME" -v count="$count" -v period="$period" '
		$1 > now - period { kept[n++] = $1 }
		END {
			if (n >= count) { printf "%.6f", kept[n - count] + period - now; exit }
			for (i = 0; i < n; i++) print kept[i] > ARGV[1]
			print now > ARGV[1]
		}' "$log") || exit
	[[ $delay ]] || exit 0
	flock -u 9
	sleep "$delay"
done
