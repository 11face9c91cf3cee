#!/usr/bin/env bash
# Stands in for a query to the shop: writes one hour's orders as `product,quantity`.
set -euo pipefail

exec awk -F, '
{ for (i = 0; i < $3; i++) shelf[size++] = $1 }
END {
  start = ENVIRON["WATCHPOT_PERIOD_START"]
  split(start, time, /[-T:]/)
  day = (time[1] * 12 + time[2]) * 31 + time[3]
  srand(day * 24 + time[4])
  orders = int((22 - 18 * cos((time[4] - 2) / 3.82)) * (1 + 0.3 * sin(day * 0.9)) * (0.7 + 0.6 * rand())) + 1
  for (i = 0; i < orders; i++) print shelf[int(rand() * size)] "," (1 + int(rand() ^ 3 * 4)) > ("out/orders/" start ".csv")
  print "extracted " orders " orders"
  print "rows=" orders >> ENVIRON["WATCHPOT_OUTPUT"]
}' out/catalog.csv
