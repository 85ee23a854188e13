# For `promtool test rules`: each alert is silent at first, and fires when its fault lasts.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="smm"}', values: 1 0 1 0x5}
      - {series: 'up{job="other"}', values: 0x8}
    alert_rule_test:
      - {alertname: SmmControlDown, eval_time: 4m}
      - alertname: SmmControlDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: smm}
            exp_annotations:
              summary: "smm-control does not answer, so no Link can be disabled. Run: smm doctor"
  - interval: 1m
    input_series:
      - {series: 'smm_firewall_state{state="unavailable"}', values: 0 1 0 1x5}
      - {series: 'smm_firewall_state{state="disabled"}', values: 1x8}
    alert_rule_test:
      - {alertname: SmmFirewallUnavailable, eval_time: 3m}
      - alertname: SmmFirewallUnavailable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, state: unavailable}
            exp_annotations:
              summary: "The hub's table is unavailable. Run: sudo smm-firewall status"
  - interval: 1m
    input_series:
      - {series: 'smm_links{state="Partial"}', values: 0 1 0 2x5}
      - {series: 'smm_links{state="Active"}', values: 5x8}
    alert_rule_test:
      - {alertname: SmmLinkNotClosed, eval_time: 3m}
      - alertname: SmmLinkNotClosed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, state: Partial}
            exp_annotations:
              summary: "A disabled Link may still carry traffic. Run: smm link list"
  - interval: 1m
    input_series:
      - {series: 'smm_last_pass_clean', values: 1 0x15}
      - {series: 'smm_marker_age_seconds', values: 0+60x16}
    alert_rule_test:
      - {alertname: SmmPassesFailing, eval_time: 10m}
      - alertname: SmmPassesFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The kernel is not being made equal to what is permitted. Run: smm reconcile"
  - interval: 1m
    input_series:
      - {series: 'smm_drift_mended_total{kind="reapplied"}', values: 0 900x5 901 902}
    alert_rule_test:
      - {alertname: SmmDriftRecurs, eval_time: 6m}
      - alertname: SmmDriftRecurs
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, kind: reapplied}
            exp_annotations:
              summary: "Something keeps changing smm's table. Run: smm events --last 50"
  - interval: 1m
    input_series:
      - {series: 'smm_node_online{node="home"}', values: 1 0x8}
      - {series: 'smm_node_online{node="db"}', values: 1x9}
    alert_rule_test:
      - {alertname: SmmNodeOffline, eval_time: 5m}
      - alertname: SmmNodeOffline
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: home}
            exp_annotations:
              summary: "home does not report. Run there: sudo smm-agent doctor"
  - interval: 1m
    input_series:
      - {series: 'smm_node_disk_ratio{node="db"}', values: 0.5 0.95x20}
    alert_rule_test:
      - {alertname: SmmNodeDiskFull, eval_time: 15m}
      - alertname: SmmNodeDiskFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: db}
            exp_annotations:
              summary: "A disk of db is over 90% full. Run: smm node show db"
  - interval: 1m
    input_series:
      - {series: 'smm_requests_pending', values: 0 1x8}
    alert_rule_test:
      - {alertname: SmmRequestWaiting, eval_time: 5m}
      - alertname: SmmRequestWaiting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "A node waits for access. Run: smm request list"
  - interval: 1m
    input_series:
      - {series: 'smm_node_cloned{node="web"}', values: _ _ 1 1}
    alert_rule_test:
      - {alertname: SmmNodeCloned, eval_time: 1m}
      - alertname: SmmNodeCloned
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, node: web}
            exp_annotations:
              summary: "Several machines use the identity of web. Run: smm node show web"
  - interval: 1m
    input_series:
      - {series: 'smm_dropped_links', values: 0 3x70}
    alert_rule_test:
      - {alertname: SmmDroppedLinksOpen, eval_time: 60m}
      - alertname: SmmDroppedLinksOpen
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Links that the policy file has dropped are still open. Run: smm status"
  - interval: 1m
    input_series:
      - {series: 'smm_blocks{kind="quarantine"}', values: 0 1x1450}
      - {series: 'smm_blocks{kind="disable"}', values: 0 1x1450}
    alert_rule_test:
      - {alertname: SmmBlockStanding, eval_time: 24h}
      - alertname: SmmBlockStanding
        eval_time: 24h1m
        exp_alerts:
          - exp_labels: {severity: info, kind: quarantine}
            exp_annotations:
              summary: "A quarantine block has stood for a day. Run: smm block list"
  - interval: 1m
    input_series:
      - {series: 'smm_notifications_failing{target="chat"}', values: 0 1x20}
    alert_rule_test:
      - {alertname: SmmNotificationsFailing, eval_time: 15m}
      - alertname: SmmNotificationsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, target: chat}
            exp_annotations:
              summary: "Notifications do not reach chat. Run: smm notify list"
  - interval: 1m
    input_series:
      - {series: 'smm_credentials_expiring{kind="login"}', values: 0 1x20}
      - {series: 'smm_keys_suspended{kind="trust"}', values: 0 1x20}
    alert_rule_test:
      - {alertname: SmmCredentialExpiring, eval_time: 0m}
      - alertname: SmmCredentialExpiring
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, kind: login}
            exp_annotations:
              summary: "A login is about to end. Run: smm doctor"
      - {alertname: SmmKeySuspended, eval_time: 15m}
      - alertname: SmmKeySuspended
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: trust}
            exp_annotations:
              summary: "A trust is suspended, so no machine can join by it. Run: smm doctor"
  - interval: 1m
    input_series:
      - {series: 'smm_standby_ready{instance="one",hub="hub-2"}', values: 1 0x9}
      - {series: 'smm_hub_active{instance="one"}', values: 1x6 0x3}
      - {series: 'smm_hub_active{instance="two"}', values: 0x10}
    alert_rule_test:
      - {alertname: SmmStandbyNotReady, eval_time: 5m}
      - alertname: SmmStandbyNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: one, hub: hub-2}
            exp_annotations:
              summary: "The standby hub-2 could not take over. Run: smm hub list"
      - {alertname: SmmNoActiveHub, eval_time: 7m}
      - alertname: SmmNoActiveHub
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No hub forwards. On a hub, run: sudo smm hub list"
