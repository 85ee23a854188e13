// What the pages read of the API's bodies. crates/api/src/ defines them.

declare namespace Api {
  interface Path {
    sourceNodeId: string;
    targetNodeId: string;
    protocol: string;
    port: number;
  }

  interface Link extends Path {
    id: string;
    reason: string;
    desiredState: "Active" | "Disabled";
    actualState: string;
    effective: boolean;
    managedBy: "operator" | "request" | "file";
    createdBy: string;
    disabledBy: string | null;
    expiresAt: string | null;
    drainsUntil?: string | null;
    updatedAt: string;
    lastError: string | null;
    usage?: { connections: number; bytes: number };
    /** These two are not in lists. */
    permits?: Permit[];
    blocks?: Block[];
  }

  interface Permit {
    id: string;
    kind: Link["managedBy"];
    owner: string;
    approvedBy?: string;
    revision?: number;
    reason: string;
    createdAt: string;
    endsAt: string | null;
    stopped: boolean;
  }

  interface Block {
    kind: "cut" | "root" | "quarantine" | "drain" | "disable" | "replace";
    /** A node's name or `*`, as is `target`. */
    source: string;
    target: string;
    protocol: string | null;
    port: number | null;
    bothWays?: boolean;
    exceptFrom?: string[];
    exceptPort?: number;
    stops: "all" | "file" | "grant";
    grant?: string;
    order?: number;
    owner: string;
    reason: string;
    createdAt: string;
    undo: string;
  }

  interface LinkChanges {
    links: Link[];
    changedIds: string[];
    warnings: string[];
  }

  interface Pair {
    sourceNodeId: string;
    targetNodeId: string;
    links: number;
    open: number;
    drifted: number;
    firstPort: string;
  }

  interface Usage {
    used: number;
    total: number;
  }

  interface Node {
    nodeId: string;
    address: string;
    status: string;
    publicKey: string | null;
    agentVersion: string | null;
    lastSeenAt: string | null;
    exceptFrom: string[];
    faults: { name: string; detail: string; fix: string | null }[];
    latestSample: {
      cpuPercent: number | null;
      memory: Usage | null;
      disks: { bytes: Usage }[];
      failedUnits: string[] | null;
    } | null;
  }

  interface NodeAdded extends Node {
    invitation: { code: string; expiresAt: string } | null;
  }

  interface Point {
    takenAt: string;
    cpuPercent: number | null;
    load1: number | null;
    memoryPercent: number | null;
    diskPercent: number | null;
    receivedBytes: number | null;
    sentBytes: number | null;
  }

  interface Denied {
    sourceNodeId: string | null;
    sourceAddress: string;
    targetNodeId: string | null;
    targetAddress: string;
    protocol: string;
    port: number;
    attempts: number;
    firstAt: string;
    lastAt: string;
    allowedNow: boolean;
  }

  interface Request extends Path {
    id: string;
    ttlSeconds: number;
    reason: string;
    localUser: string;
    lease: boolean;
    state: string;
    note: string | null;
    endsAt: string;
    decidedBy: string | null;
  }

  interface Grant extends Path {
    id: string;
    maxSeconds: number;
    group: string | null;
    reason: string;
    createdBy: string;
    suspendedBy: string | null;
  }

  interface AuditRecord {
    sequence: number;
    recordedAt: string;
    actor: string;
    from: string | null;
    action: string;
    subject: string;
    details: Record<string, unknown>;
  }

  interface OrderHead {
    id: number;
    title: string;
    state: "running" | "paused" | "rollingBack" | "succeeded" | "failed" | "rolledBack" | "aborted";
    note: string;
    version: number;
    batch: number;
    batches: number;
    resumesAt: string | null;
    deadline?: string;
    createdBy: string;
    createdAt: string;
  }

  interface Order extends OrderHead {
    stages: Stage[];
    tasks: Task[];
  }

  interface Stage {
    batch: number;
    name: string;
    serial: boolean;
  }

  interface Task {
    stage: number;
    node: string;
    action: { type: string };
    state:
      "pending" | "running" | "stuck" | "done" | "failed" | "skipped" | "leftOut" | "cancelled";
  }

  interface LogLine {
    sequence: number;
    at: string;
    by: string | null;
    task: number | null;
    event: string;
    note: string;
  }

  interface Status {
    mesh: { endpoint: string; network: string };
    firewall: "available" | "unavailable" | "disabled" | "unknown";
    blocks: {
      node?: string;
      link?: { source: string; target: string; protocol: string; port: number };
      blockedBy: string;
    }[];
    standingBlocks: Record<string, number>;
    faults: string[];
    lastPass: {
      examined: number;
      changed: number;
      failed: number;
      error: string | null;
      startedAt: string;
      durationMs: number;
    } | null;
    nodes: Record<string, number>;
    links: Record<string, number>;
  }

  interface WhoAmI {
    actor: string;
    readOnly: boolean;
    serverTime: string;
  }
}
