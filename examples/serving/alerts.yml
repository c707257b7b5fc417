# Alerts for published classifiers. Name this file under `rule_files` in Prometheus's configuration.
# Drift compares the last hour with the day before it, over all versions, so a bad publish shows too.
# A window with fewer than 50 images raises nothing.
groups:
  - name: handful-classifiers
    rules:
      - record: classifier:handful_images:increase1h
        expr: sum by (classifier) (increase(handful_classifier_predictions_total[1h])) >= 50
      - record: classifier:handful_images:increase1d
        expr: sum by (classifier) (increase(handful_classifier_predictions_total[1d] offset 1h)) >= 50
      - record: classifier_label:handful_share:1h
        expr: |
          sum by (classifier, label) (increase(handful_classifier_predictions_total[1h]))
          / on (classifier) group_left classifier:handful_images:increase1h
      - record: classifier_label:handful_share:1d
        expr: |
          sum by (classifier, label) (increase(handful_classifier_predictions_total[1d] offset 1h))
          / on (classifier) group_left classifier:handful_images:increase1d

      - alert: HandfulUnknownImages
        expr: |
          sum by (classifier) (increase(handful_classifier_unknown_total[1h])) / classifier:handful_images:increase1h
          - sum by (classifier) (increase(handful_classifier_unknown_total[1d] offset 1h))
            / classifier:handful_images:increase1d
          > 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.classifier }} finds more images to be of no class than it did the day before"

      - alert: HandfulConfidenceFell
        expr: |
          sum by (classifier) (increase(handful_classifier_confidence_sum[1d] offset 1h))
            / classifier:handful_images:increase1d
          - sum by (classifier) (increase(handful_classifier_confidence_sum[1h])) / classifier:handful_images:increase1h
          > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.classifier }} is less confident than it was the day before"

      # The total variation distance: 1 less the share of the images that the two mixes have in common.
      - alert: HandfulLabelsShifted
        expr: |
          1 - (
            sum by (classifier) (
              (classifier_label:handful_share:1h <= classifier_label:handful_share:1d)
              or (classifier_label:handful_share:1d < classifier_label:handful_share:1h)
            )
            or 0 * classifier:handful_images:increase1h * classifier:handful_images:increase1d
          ) > 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.classifier }} gives another mix of labels than it did the day before"

      - alert: HandfulClassifierSlow
        expr: |
          histogram_quantile(0.95, sum by (classifier, le) (rate(handful_classifier_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One request in twenty to {{ $labels.classifier }} takes over a second"

      - alert: HandfulClassifierBroken
        expr: |
          sum by (classifier, version, code) (
            increase(handful_classifier_errors_total{code=~"damaged_classifier|bad_model|store_failed"}[10m])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.classifier }}@{{ $labels.version }} cannot answer: {{ $labels.code }}"

      - alert: HandfulStoreFailing
        expr: sum by (instance) (increase(handful_store_failures_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the store, and may answer from an outdated version"

      - alert: HandfulMetricsCrowded
        expr: sum by (instance) (increase(handful_dropped_version_series_total[1h])) > 50
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has more versions in use than HANDFUL_MAX_MEASURED_VERSIONS"
