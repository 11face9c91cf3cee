#!/usr/bin/env bash
# Sums one day's orders into `date,product,quantity,cents`.
set -euo pipefail

# The inputs file lists each parent instance. Those with a period are the hours of this day.
hours=()
while read -r start; do
  hours+=("out/orders/$start.csv")
done < <(grep -o '"start":"[^"]*"' "$WATCHPOT_INPUTS" | cut -d'"' -f4)
echo "summing ${#hours[@]} hours"

awk -F, -v OFS=, -v hours="${#hours[@]}" '
NR == FNR { price[$1] = $2; next }
{ sold[$1] += $2; orders++ }
END {
  for (product in sold) print ENVIRON["WATCHPOT_DATE"], product, sold[product], sold[product] * price[product]
  print "hours=" hours "\norders=" orders >> ENVIRON["WATCHPOT_OUTPUT"]
}' out/catalog.csv "${hours[@]}" > "out/sales/$WATCHPOT_DATE.csv"
