groups:
  shop:
    processes: {run: [python3, service.py]}
    max: 12
    # Both are far shorter than in production, so that there is something to watch.
    startup: 1s
    interval: 500ms
    # The forecast counts in real minutes, and these waves are over in three.
    strategies: [resource_safety, resource_optimisation, service_safety]
    thresholds: {cpu: 0.6}
    prometheus:
      url: http://127.0.0.1:9090
      cpu: rate(shop_busy_seconds_total[3s])
      response_time: sum(rate(shop_response_seconds_total[3s])) / clamp_min(sum(rate(shop_requests_total[3s])), 0.001)

  # A group of one, only so that a single command starts and stops everything.
  prometheus:
    max: 1
    strategies: []
    processes:
      run:
        - prometheus
        - --config.file=prometheus.yml
        - --web.listen-address=127.0.0.1:9090
        - --storage.tsdb.path=run/prometheus
