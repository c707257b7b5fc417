# For `promtool test rules`. Each classifier is steady for three hours, and all but `steady` then change.
rule_files: [../../../examples/serving/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'handful_classifier_predictions_total{classifier="steady",version="1",label="a"}', values: 0+5x270}
      - {series: 'handful_classifier_predictions_total{classifier="steady",version="1",label="b"}', values: 0+5x270}
      - {series: 'handful_classifier_unknown_total{classifier="steady",version="1"}', values: 0+3x270}
      - {series: 'handful_classifier_confidence_sum{classifier="steady",version="1"}', values: 0+6x270}
      - {series: 'handful_classifier_seconds_bucket{classifier="steady",version="1",le="0.1"}', values: 0+10x270}
      - {series: 'handful_classifier_seconds_bucket{classifier="steady",version="1",le="+Inf"}', values: 0+10x270}
      - {series: 'handful_classifier_errors_total{classifier="steady",version="1",code="bad_image"}', values: 0+1x270}

      - {series: 'handful_classifier_predictions_total{classifier="drift",version="1",label="a"}', values: 0+5x180 900+10x89}
      - {series: 'handful_classifier_predictions_total{classifier="drift",version="1",label="b"}', values: 0+5x180 900+0x89}
      - {series: 'handful_classifier_unknown_total{classifier="drift",version="1"}', values: 0+0x180 0+4x89}
      - {series: 'handful_classifier_confidence_sum{classifier="drift",version="1"}', values: 0+9x180 1620+6x89}
      - {series: 'handful_classifier_seconds_bucket{classifier="drift",version="1",le="2.5"}', values: 0+0x270}
      - {series: 'handful_classifier_seconds_bucket{classifier="drift",version="1",le="+Inf"}', values: 0+0x180 0+10x89}

      # Too few images to tell.
      - {series: 'handful_classifier_predictions_total{classifier="quiet",version="1",label="a"}', values: 0+5x180 900+0.1x89}
      - {series: 'handful_classifier_unknown_total{classifier="quiet",version="1"}', values: 0+0x180 0+0.1x89}

      # A new version, with other classes.
      - {series: 'handful_classifier_predictions_total{classifier="renamed",version="1",label="a"}', values: 0+9x180 1620+0x89}
      - {series: 'handful_classifier_predictions_total{classifier="renamed",version="2",label="b"}', values: _x180 0+9x89}

      - {series: 'handful_classifier_errors_total{classifier="lost",version="3",code="damaged_classifier"}', values: _x180 1+1x89}
      - {series: 'handful_store_failures_total{instance="one"}', values: 0+0x180 0+9x89}
      - {series: 'handful_dropped_version_series_total{instance="one"}', values: 0+0x180 0+9x89}
    promql_expr_test:
      - {eval_time: 175m, expr: ALERTS, exp_samples: []}
      - eval_time: 255m
        expr: count by (alertname, classifier) (ALERTS{alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="HandfulUnknownImages",classifier="drift"}'}
          - {value: 1, labels: '{alertname="HandfulConfidenceFell",classifier="drift"}'}
          - {value: 1, labels: '{alertname="HandfulLabelsShifted",classifier="drift"}'}
          - {value: 1, labels: '{alertname="HandfulLabelsShifted",classifier="renamed"}'}
          - {value: 1, labels: '{alertname="HandfulClassifierSlow",classifier="drift"}'}
          - {value: 1, labels: '{alertname="HandfulClassifierBroken",classifier="lost"}'}
          - {value: 1, labels: '{alertname="HandfulStoreFailing"}'}
          - {value: 1, labels: '{alertname="HandfulMetricsCrowded"}'}
