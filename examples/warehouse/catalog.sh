#!/usr/bin/env bash
# Checks products.csv, and publishes it without its heading.
set -euo pipefail
mkdir -p out/orders out/sales

awk -F, 'NR > 1 {
  if (NF != 3 || $2 + 0 <= 0 || $3 + 0 <= 0) {
    print "products.csv:" NR ": expected a name, a price in cents and a popularity" > "/dev/stderr"
    exit 1
  }
  print > "out/catalog.csv"
}
END { print "rows=" NR - 1 >> ENVIRON["WATCHPOT_OUTPUT"] }' products.csv
