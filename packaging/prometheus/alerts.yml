# Example alerts for an smm hub that is scraped as the job "smm". Copy this file, and adjust it.
groups:
  - name: smm
    rules:
      - alert: SmmControlDown
        expr: up{job="smm"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "smm-control does not answer, so no Link can be disabled. Run: smm doctor"
      - alert: SmmFirewallUnavailable
        expr: smm_firewall_state{state=~"unavailable|unknown"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The hub's table is {{ $labels.state }}. Run: sudo smm-firewall status"
      - alert: SmmLinkNotClosed
        expr: smm_links{state="Partial"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A disabled Link may still carry traffic. Run: smm link list"
      - alert: SmmPassesFailing
        expr: smm_last_pass_clean == 0 or smm_marker_age_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The kernel is not being made equal to what is permitted. Run: smm reconcile"
      - alert: SmmDriftRecurs
        # Counts the scrapes that saw drift, since one flush or reboot puts back every Link.
        expr: changes(smm_drift_mended_total[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing smm's table. Run: smm events --last 50"
      - alert: SmmLinksLeftDrained
        expr: smm_links{state="Draining"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A change order runs long, or has left a node drained. Run: smm change list"
      - alert: SmmDroppedLinksOpen
        expr: smm_dropped_links > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Links that the policy file has dropped are still open. Run: smm status"
      - alert: SmmBlockStanding
        # Most disables, and every `never` rule, are meant to last.
        expr: smm_blocks{kind!~"disable|never"} > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "A {{ $labels.kind }} block has stood for a day. Run: smm block list"
      - alert: SmmNodeOffline
        expr: smm_node_online == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} does not report. Run there: sudo smm-agent doctor"
      - alert: SmmNodeCloned
        expr: smm_node_cloned == 1
        labels: {severity: critical}
        annotations:
          summary: "Several machines use the identity of {{ $labels.node }}. Run: smm node show {{ $labels.node }}"
      - alert: SmmNodeDiskFull
        expr: smm_node_disk_ratio > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A disk of {{ $labels.node }} is over 90% full. Run: smm node show {{ $labels.node }}"
      - alert: SmmCredentialExpiring
        expr: smm_credentials_expiring > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} is about to end. Run: smm doctor"
      - alert: SmmKeySuspended
        expr: smm_keys_suspended > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} is suspended, so no machine can join by it. Run: smm doctor"
      - alert: SmmRequestWaiting
        expr: smm_requests_pending > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "A node waits for access. Run: smm request list"
      - alert: SmmNotificationsFailing
        expr: smm_notifications_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Notifications do not reach {{ $labels.target }}. Run: smm notify list"
      - alert: SmmStandbyNotReady
        expr: smm_standby_ready == 0 and on (instance) smm_hub_active == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The standby {{ $labels.hub }} could not take over. Run: smm hub list"
      - alert: SmmNoActiveHub
        expr: max(smm_hub_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No hub forwards. On a hub, run: sudo smm hub list"
