#!/bin/sh
passed=0 failed=0
check() {
  sleep 0.4
  total=$(echo "$2" | tr ' ' '\n' | sh total.sh)
  if [ "$total" = "$3" ]; then
    passed=$((passed + 1)) && echo "ok    $1"
  else
    failed=$((failed + 1)) && echo "FAIL  $1: expected $3, got $total"
  fi
}
check "an empty invoice" "" 0.00
check "a whole price" "seat,1,12.00" 12.00
check "several lines" "seat,2,12.00 support,1,49.50" 73.50
check "a price that ends in .99" "pro,1,19.99" 19.99
check "a metered item" "storage,100,0.29" 29.00
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
