// Comparing two texts line by line.

const DIFF_CONTEXT_LINES = 3;
/** A larger change is shown as all its old lines, and then all its new ones. */
const MAX_DIFF_CELLS = 1_000_000;

/** Runs of lines, as `[sign, lines]`. The sign is "-", "+", " ", or "" for where equal lines are left out. */
export function diffRuns(oldText, newText) {
  const [before, after] = [oldText, newText].map((text) => text?.match(/[^\n]*\n|[^\n]+/g) ?? []);
  let [start, oldEnd, newEnd] = [0, before.length, after.length];
  while (start < oldEnd && before[start] === after[start]) start++;
  while (start < Math.min(oldEnd, newEnd) && before[oldEnd - 1] === after[newEnd - 1]) (oldEnd--, newEnd--);

  // For each pair of places in the part that differs, how many lines the rests have in common.
  const width = newEnd - start + 1;
  const cells = (oldEnd - start + 1) * width;
  const common = new Uint16Array(cells > MAX_DIFF_CELLS ? 0 : cells);
  const cell = (old, next) => (old - start) * width + next - start;
  for (let old = oldEnd - 1; common.length && old >= start; old--)
    for (let next = newEnd - 1; next >= start; next--) {
      const at = cell(old, next);
      common[at] =
        before[old] === after[next]
          ? common[at + width + 1] + 1
          : Math.max(common[at + width], common[at + 1]);
    }

  const runs = [];
  const add = (sign, line) =>
    runs.at(-1)?.[0] === sign ? runs.at(-1)[1].push(line) : runs.push([sign, [line]]);
  for (let [old, next] = [0, 0]; old < before.length || next < after.length;) {
    const at = cell(old, next);
    if (before[old] === after[next] && old < oldEnd === next < newEnd) add(" ", (next++, before[old++]));
    else if (old < oldEnd && (next === newEnd || !(common[at + width] < common[at + 1])))
      add("-", before[old++]);
    else add("+", after[next++]);
  }
  return runs.flatMap(([sign, lines], at) => {
    const [head, tail] = [at > 0, at < runs.length - 1].map((touches) => touches * DIFF_CONTEXT_LINES);
    if (sign !== " " || lines.length <= head + tail + 1) return [[sign, lines]];
    return [
      [sign, lines.slice(0, head)],
      ["", ["⋯"]],
      [sign, lines.slice(lines.length - tail)],
    ];
  });
}
