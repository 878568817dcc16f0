#!/bin/sh
# Prints an invoice's total. Each line of input is ITEM,QUANTITY,PRICE.
awk -F, '
  NF == 3 {
    cents = int($3 * 100)
    total += $2 * cents
  }
  END { printf "%d.%02d\n", total / 100, total % 100 }
'
