# A small shop's warehouse: orders arrive by the hour, are summed by the day and reported by the month.
# It needs only bash and awk. The orders are made up, and the same for the same hour. Results go to out/.

defaults:
  timezone: Europe/Berlin
  retries: 2
  retry_delay: 5s
  timeout: 5m

pools:
  shop: 4 # the shop's database takes four readers at a time

tasks:
  catalog:
    description: Checks the price list. It has no schedule, so it runs once, when something first needs it.
    run: [bash, catalog.sh]

  orders.extract:
    description: One hour of orders.
    schedule: "10 * * * *"
    after: catalog
    run: [bash, extract.sh]
    pool: shop
    max_parallel: 4

  sales.daily:
    description: Sales by product. It waits for all 23, 24 or 25 hours of its day.
    schedule: "0 2 * * *"
    after: [orders.extract, catalog]
    run: [bash, daily.sh]
    max_parallel: 4

  report.monthly:
    description: A page with the month's sales, made on the 1st at 05:00.
    schedule: "0 5 1 * *"
    period: month
    after: sales.daily
    params: {title: Teapot shop}
    run: [bash, report.sh]
