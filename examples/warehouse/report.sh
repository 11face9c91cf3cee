#!/usr/bin/env bash
# Turns a month of daily sales into a page.
set -euo pipefail
month=${WATCHPOT_DATE%-*}
report=out/report-$month.html

sort out/sales/"$month"-*.csv | awk -F, -v month="$month" '
function text(s) { gsub(/&/, "\\&amp;", s); gsub(/</, "\\&lt;", s); return s }
!($1 in by_day) { days[++day_count] = $1 }
!($2 in sold) { products[++product_count] = $2 }
{ by_day[$1] += $4; sold[$2] += $3; by_product[$2] += $4; total += $4; if (by_day[$1] > best) best = by_day[$1] }
END {
  title = text(ENVIRON["WATCHPOT_PARAM_TITLE"]) ", " month
  print "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content=\"width=device-width\"><title>" title "</title>"
  print "<style>body{font:16px system-ui;max-width:44rem;margin:3rem auto;padding:0 1rem;color:#222}table{width:100%;border-collapse:collapse}"
  print "th,td{padding:.4rem 0;border-bottom:1px solid #ddd;text-align:right}tr>:first-child{text-align:left}</style>"
  printf "<h1>%s</h1><p>Sales were €%.2f over %d days. The best day brought €%.2f.</p>\n", title, total / 100, day_count, best / 100
  printf "<h2>By day</h2><svg viewBox=\"0 0 %d 220\" role=img aria-label=\"Sales by day\" font-size=10 text-anchor=middle>\n", day_count * 22
  for (i = 1; i <= day_count; i++) {
    height = 200 * by_day[days[i]] / best
    printf "<rect x=%d y=%.1f width=18 height=%.1f fill=\"#2a7f78\"><title>%s: €%.2f</title></rect>", i * 22 - 20, 200 - height, height, days[i], by_day[days[i]] / 100
    printf "<text x=%d y=214>%d</text>\n", i * 22 - 11, substr(days[i], 9)
  }
  print "</svg><h2>By product</h2><table><tr><th>Product<th>Sold<th>Sales<th>Share"
  for (i = 1; i <= product_count; i++) {
    product = products[i]
    printf "<tr><td>%s<td>%d<td>€%.2f<td>%.1f%%\n", text(product), sold[product], by_product[product] / 100, 100 * by_product[product] / total
  }
  print "</table><p><small>Made by Watchpot from invented orders.</small></html>"
}' > "$report"

echo "report=$PWD/$report" >> "$WATCHPOT_OUTPUT"
