const EMPTY_SET: ReadonlySet<never> = new Set();

/** Members by key. A key is deleted with its last member. */
export class SetMultimap<Key, Member = string> {
  private readonly sets = new Map<Key, Set<Member>>();

  setMembership(key: Key, member: Member, present: boolean): void {
    const set = this.sets.get(key);
    if (present) this.sets.set(key, (set ?? new Set<Member>()).add(member));
    else if (set?.delete(member) && set.size === 0) this.sets.delete(key);
  }

  get(key: Key): ReadonlySet<Member> {
    return this.sets.get(key) ?? EMPTY_SET;
  }

  count(key: Key): number {
    return this.get(key).size;
  }

  keys(): Key[] {
    return [...this.sets.keys()];
  }

  /** One member for each key. */
  getFirstMembers(): Member[] {
    return [...this.sets.values()].flatMap((set) => getFirst(set) ?? []);
  }
}

export function getFirst<Member>(members: Iterable<Member>): Member | undefined {
  return members[Symbol.iterator]().next().value;
}

export function setMembership<Member>(set: Set<Member>, member: Member, present: boolean): void {
  if (present) set.add(member);
  else set.delete(member);
}
