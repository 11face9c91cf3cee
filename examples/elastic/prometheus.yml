scrape_configs:
  - job_name: shop
    scrape_interval: 500ms
    file_sd_configs:
      - files: [run/targets/*.json]
        refresh_interval: 500ms
