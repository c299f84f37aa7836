// A run's state is a small head plus cells. Everything that grows with the run (outputs, records, effects) is a
// cell, read only when a transition needs it, so a step costs the same in a long run as in a short one.

/** Thrown by a transition that needs cells it was not given. The caller fetches them and starts over. */
export class NotLoaded extends Error {
  constructor(readonly keys: string[]) {
    super(`cells not loaded: ${keys.join(", ")}`);
  }
}

/** The cells that one transition sees: what was loaded, under what it has written. Null is a cell that is absent. */
export class Cells {
  readonly written = new Map<string, string | null>();

  /**
   * @param loaded Undefined is a cell that is there, but has not been loaded.
   * @param isListed `loaded` names every cell there is, so a key that it lacks is absent.
   */
  constructor(
    private readonly loaded: ReadonlyMap<string, string | null | undefined>,
    private readonly isListed: boolean,
  ) {}

  private lacks(key: string): boolean {
    const { loaded } = this;
    return !this.written.has(key) && loaded.get(key) === undefined && (!this.isListed || loaded.has(key));
  }

  require(keys: string[]): void {
    const missing = keys.filter((key) => this.lacks(key));
    if (missing.length > 0) throw new NotLoaded(missing);
  }

  read(key: string): string | null {
    if (this.lacks(key)) throw new NotLoaded([key]);
    return (this.written.has(key) ? this.written : this.loaded).get(key) ?? null;
  }

  has(key: string): boolean {
    return (this.isListed && this.lacks(key)) || this.read(key) !== null;
  }

  keys(): string[] {
    if (!this.isListed) throw new Error("only a record that was read with its outline can be listed");
    return [...new Set([...this.loaded.keys(), ...this.written.keys()])];
  }
}

type Id = string | number;

/** What it takes to read a table. */
export type Rows<Row> = Pick<Table<Row>, "key" | "decode">;

/** The cells of one kind. `Written` is a row without the members that it may leave out. */
export class Table<T extends Written, Written = T> {
  /** @param defaults Makes what those members are. */
  constructor(
    private readonly name: string,
    private readonly defaults?: () => object,
  ) {}

  key(id: Id): string {
    return `${this.name}:${id}`;
  }

  /** Only `set` wrote the text. */
  private readonly parse: (text: string) => T & object = JSON.parse;

  decode(text: string): T {
    return this.completed(this.parse(text));
  }

  private completed(row: T): T {
    return this.defaults ? Object.assign(this.defaults(), row) : row;
  }

  find(cells: Cells, id: Id): T | undefined {
    const text = cells.read(this.key(id));
    return text === null ? undefined : this.decode(text);
  }

  get(cells: Cells, id: Id): T {
    return this.decode(this.textOf(cells, id));
  }

  private textOf(cells: Cells, id: Id): string {
    const text = cells.read(this.key(id));
    if (text === null) throw new Error(`the run's record lacks ${this.key(id)}`);
    return text;
  }

  findAll(cells: Cells, ids: Id[]): (T | undefined)[] {
    cells.require(ids.map((id) => this.key(id)));
    return ids.map((id) => this.find(cells, id));
  }

  /** The rows of a table that is numbered from 0. */
  range(cells: Cells, from: number, to: number): T[] {
    const ids = Array.from({ length: to - from }, (_, offset) => from + offset);
    return this.findAll(cells, ids).filter((row) => row !== undefined);
  }

  /** Every row with its id, in no order. Needs the whole record. */
  entries(cells: Cells): [string, T][] {
    const prefix = this.key("");
    const keys = cells.keys().filter((key) => key.startsWith(prefix));
    cells.require(keys);
    return keys.flatMap((key): [string, T][] => {
      const text = cells.read(key);
      return text === null ? [] : [[key.slice(prefix.length), this.decode(text)]];
    });
  }

  all(cells: Cells): T[] {
    return this.entries(cells).map(([, row]) => row);
  }

  set(cells: Cells, id: Id, value: Written): void {
    cells.written.set(this.key(id), JSON.stringify(value));
  }

  update(cells: Cells, id: Id, changes: Partial<T>): T {
    const row = Object.assign(this.parse(this.textOf(cells, id)), changes);
    this.set(cells, id, row);
    return this.completed(row);
  }

  /** A cheaper `update` that sets one member or more, and leaves their old values in the text. JSON takes the last. */
  append(cells: Cells, id: Id, changes: Partial<T>): void {
    cells.written.set(this.key(id), `${this.textOf(cells, id).slice(0, -1)},${JSON.stringify(changes).slice(1)}`);
  }

  delete(cells: Cells, id: Id): void {
    cells.written.set(this.key(id), null);
  }

  /** The rows that this transition has set. */
  changed(cells: Cells): T[] {
    const prefix = this.key("");
    return [...cells.written].flatMap(([key, text]) => (text && key.startsWith(prefix) ? [this.decode(text)] : []));
  }
}
