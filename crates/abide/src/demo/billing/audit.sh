#!/bin/sh
# Bills each day's sales again, and compares that with the exact amount.
mkdir -p reports
days=0 short=0
while IFS=' ' read -r day sales; do
  billed=$(echo "$sales" | tr ' ' '\n' | sh total.sh | tr -d .)
  exact=$(echo "$sales" | tr ' ' '\n' | tr -d . | awk -F, '{ total += $2 * $3 } END { print total }')
  verdict=ok
  if [ "$billed" != "$exact" ]; then
    days=$((days + 1)) short=$((short + exact - billed)) verdict="short by $((exact - billed))c"
  fi
  printf '%s  billed %4d.%02d  %s\n' "$day" $((billed / 100)) $((billed % 100)) "$verdict" | tee -a reports/audit.log
  sleep 1
done <"$1"
echo "$days days were short, by $short cents in all"
