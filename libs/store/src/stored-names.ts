/** By its name in code, each field whose stored name, values or nested fields differ in format 1. */
export type FieldMapping = Record<
  string,
  { storedAs?: string; values?: Record<string, string>; fields?: FieldMapping }
>;

/** The log field `task` has the stored spelling too. */
export const STORED_TASK_KINDS = { upgrade: 'move', rollback: 'undo', soak: 'soak', replan: 'survey' };

const isCanary = { storedAs: 'trial' };

const rules = { fields: { unreachableTimeoutMs: { storedAs: 'patience' } } };

const clusterState: FieldMapping = {
  partVersions: { storedAs: 'positions' },
  workItems: { storedAs: 'moves', fields: { phase: { storedAs: 'half' } } },
  isSkewOnly: { storedAs: 'outside' },
  ignoresSkew: { storedAs: 'leftBehind' },
  hasIndependentAgents: { storedAs: 'hasLeaves' },
  hasPartialWrites: { storedAs: 'leftOpen' },
  rollbackFromRelease: { storedAs: 'retreat' },
  windowBlock: { storedAs: 'hold' },
  lastTaskId: { storedAs: 'tasksGiven' },
  suspended: { fields: { isCanary } },
  task: { fields: { kind: { values: STORED_TASK_KINDS }, activeStage: { storedAs: 'turn' }, isCanary } },
};

export const FIELD_MAPPINGS = {
  /** The rollout's record and each cluster's state. They have no field in common. */
  rolloutState: { ...clusterState, rules, currentStageIndex: { storedAs: 'reached' } },
  plan: { executionPlan: { storedAs: 'blueprint', fields: { rules, entries: { fields: clusterState } } } },
  hopCheckpoint: {
    rollback: { storedAs: 'undo' },
    checkpoint: { storedAs: 'memo' },
    needsFinalize: { storedAs: 'settles' },
    previousPartState: { storedAs: 'recordBefore' },
  },
} satisfies Record<string, FieldMapping>;

const inverses = new WeakMap<FieldMapping, FieldMapping>();

/** A copy of `value` with its stored names. A mapping applies to each element of an array. */
export function toStored(value: unknown, mapping: FieldMapping): unknown {
  if (Array.isArray(value)) return value.map((element) => toStored(element, mapping));
  if (typeof value !== 'object' || value === null) return value;
  const mapped: Record<string, unknown> = {};
  for (const [name, field] of Object.entries(value)) {
    const { storedAs = name, values, fields } = mapping[name] ?? {};
    mapped[storedAs] = fields ? toStored(field, fields) : (values?.[field] ?? field);
  }
  return mapped;
}

export function fromStored<Value>(stored: Value, mapping: FieldMapping): Value {
  return toStored(stored, invertMapping(mapping)) as Value;
}

function invertMapping(mapping: FieldMapping): FieldMapping {
  return inverses.getOrInsertComputed(mapping, () =>
    Object.fromEntries(
      Object.entries(mapping).map(([name, { storedAs = name, values, fields }]) => [
        storedAs,
        {
          storedAs: name,
          values: values && Object.fromEntries(Object.entries(values).map((pair) => pair.toReversed())),
          fields: fields && invertMapping(fields),
        },
      ]),
    ),
  );
}
