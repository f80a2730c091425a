// The chosen step in full: its line, its instruction, its lanes, their values, and the rest of the warp.

const FORMATS = ["by type", "hex", "float"];

function asFloat(bits, size) {
  const view = new DataView(new ArrayBuffer(8));
  view.setBigUint64(0, bits << BigInt(64 - size));
  return size === 64 ? view.getFloat64(0) : view.getFloat32(0);
}

/** Registers hold bits. What they mean is told by their type, by the instruction, and at last by how they look. */
function styleOf(register, values, { text }, step, isResult) {
  const opcode = text.replace(/^@\S+ /, "").split(" ")[0];
  const types = opcode.match(/(?<=\.)[bsuf]\d+\b/g) ?? [];
  const type = (opcode.startsWith("cvt") && isResult ? types[0] : types.at(-1)) ?? "";
  const isAddress = text.match(/\[[^\]]*\]/)?.[0].split(/[^\w%]/).includes(register.name);
  const isMask = isResult ? /^(vote|activemask|match)/i.test(opcode) : step.action?.members != null && text.endsWith(`${register.name};`);
  const looksFloat = (bits) => bits === 0n || (Math.abs(asFloat(bits, register.bits)) > 1e-6 && Math.abs(asFloat(bits, register.bits)) < 1e9);
  if (register.bits === 1) return "truth";
  if (isAddress || isMask) return "hex";
  if (register.bits < 32) return register.is_float ? "hex" : "integer";
  if (register.is_float || type === `f${register.bits}`) return "float";
  if (type === `b${register.bits}` && /^(mov|shfl|ld|st|selp)/.test(opcode) && values.some(Boolean) && values.every(looksFloat)) return "float";
  return register.bits === 64 && values.some((bits) => bits >> 40n && bits >> 63n === 0n) ? "hex" : "integer";
}

function formatted(bits, size, style) {
  if (bits === undefined) return "?";
  if (size === 1) return bits ? "true" : "false";
  if (style === "float" && size >= 32) return String(Number(asFloat(bits, size).toPrecision(7))).replace(/^-?\d+$/, "$&.0");
  return style === "hex" ? "0x" + BigInt.asUintN(size, bits).toString(16) : String(BigInt.asIntN(size, bits));
}

/** The steps of `other` in which each lane runs the same statement for the same time. */
function twinsOf(track, step, other) {
  if (other.recording !== track.recording) return [];
  const turns = rowOf(track.recording, step.turns);
  const alike = other.steps.filter((it) => it.warp === step.warp && it.statement === step.statement);
  const theirs = alike.map((it) => rowOf(track.recording, it.turns));
  return LANES.map((lane) => alike.find((it, at) => has(it.lanes & step.lanes, lane) && theirs[at][lane] === turns[lane]));
}

/** Each has a name, and a text and a style for each lane. `other` is the run that values are held against. */
function valueRows(track, step, other, format) {
  const { recording } = track;
  const [statement, { action }, doers] = [recording.code[step.statement], step, doersOf(step)];
  const twins = other ? twinsOf(track, step, other) : [];
  const registers = [...statement.reads, ...statement.writes].map((register, at) => {
    const [values, isResult] = [rowOf(recording, step.values[at]), at >= statement.reads.length];
    const known = lanesOf(step.lanes).map((lane) => values[lane]).filter((bits) => bits !== undefined);
    const style = format === FORMATS[0] ? styleOf(register, known, statement, step, isResult) : format;
    const theirs = LANES.map((lane) => twins[lane] && rowOf(recording, twins[lane].values[at])[lane]);
    const differs = (lane) => values[lane] !== undefined && theirs[lane] !== undefined && theirs[lane] !== values[lane];
    const row = (name, values, styles) => ({ name, isResult, texts: values.map((bits) => formatted(bits, register.bits, style)), styles });
    const own = row(`${register.name} ${isResult ? "after" : ""}`.trim(), values, LANES.map((lane) => differs(lane) && "differs"));
    return lanesOf(step.lanes).some(differs) ? [own, row(`  under ${nameOf(other)}`, theirs, [])] : [own];
  });
  const lanewise = (name, text, wrong) => ({
    name,
    texts: LANES.map((lane) => (has(doers, lane) ? text(lane) : "·")),
    styles: LANES.map((lane) => has(wrong, lane) && "wrong"),
  });
  const extra = [];
  if (action?.kind === "access") {
    const offsets = rowOf(recording, action.offsets);
    extra.push(lanewise("at byte", (lane) => formatted(offsets[lane], 64, offsets[lane] >> 32n && offsets[lane] >> 63n === 0n ? "hex" : ""), action.bad));
  } else if (action?.route) {
    const { sources, readAbsent } = meetingOf(recording, step);
    extra.push(lanewise("from lane", (lane) => (has(action.route.clamped, lane) ? "own" : String(sources[lane])), readAbsent));
  }
  // An address in a register says less than the byte that it comes to.
  const address = action?.kind === "access" ? statement.text.match(/\[([%\w]+)/)?.[1] : null;
  const reads = registers.slice(0, statement.reads.length).flat().filter((row) => row.name !== address || row.styles.some(Boolean));
  return [...reads, ...extra, ...registers.slice(statement.reads.length).flat()];
}

function valueTable(rows, step) {
  const half = (lanes) => [
    html("tr", { class: "lanes" }, html("th", {}, "lane"), lanes.map((lane) => html("th", {}, lane))),
    rows.map(({ name, texts, styles }) => {
      const cell = (lane) => (has(step.lanes, lane) ? html("td", { class: styles[lane] }, texts[lane]) : html("td", { class: "faint" }, "·"));
      return html("tr", {}, html("th", {}, name), lanes.map(cell));
    }),
  ];
  const halves = [LANES.slice(0, 16), LANES.slice(16)].filter((lanes) => maskOf(lanes) & step.lanes);
  return rows.length > 0 && html("table", { id: "values" }, html("tbody", {}, halves.map(half)));
}

/** Before Volta: the reconvergence stack, from the top. Since: where each group of lanes is. */
function restOfWarp({ recording, has_stack }, step) {
  const where = (statement) => `${placeOf(recording.code[statement])} @${recording.code[statement].label}`;
  const item = (mask, words) => html("li", {}, html("code", {}, hex(mask)), html("span", { class: "faint" }, laneList(mask)), html("span", {}, words));
  const items = [item(step.lanes, `run at ${where(step.statement)}`)];
  let ready = (step.suspended ?? []).filter(([mask]) => !(mask & step.rejoining));
  const takeReady = (within) => {
    items.push(ready.filter(([mask]) => mask & within).map(([mask, at]) => item(mask, `go on at ${where(at)}`)));
    ready = ready.filter(([mask]) => !(mask & within));
  };
  for (const [mask, at] of step.joins ?? []) {
    takeReady(mask);
    items.push(item(mask, `${has_stack ? "rejoin" : "may rejoin"} at ${where(at)}`));
  }
  takeReady(ALL);
  if (step.blocked) items.push(item(step.blocked, "wait for a mask or barrier"));
  if (step.held) items.push(item(step.held, "held back by the schedule"));
  const title = has_stack ? "Reconvergence stack, top first" : "Lanes of this warp";
  return html("div", { id: "stack" }, html("h3", {}, title), html("ol", {}, items));
}

function inspect(track, step, other, source, format) {
  const statement = track.recording.code[step.statement];
  const [[line, ...callers], text] = [statement.lines, source.text(statement.lines[0])];
  const bits = [0, 8, 16, 24].map((first) => LANES.slice(first, first + 8).map((lane) => (has(step.lanes, lane) ? "#" : ".")).join(""));
  const rows = valueRows(track, step, other, format);
  const isUniform = (row) => lanesOf(step.lanes).length > 1 && !row.isResult && rows.length > 2 && !row.name.startsWith(" ")
    && lanesOf(step.lanes).every((lane, _, [first]) => row.texts[lane] === row.texts[first] && !row.styles[lane]);
  const uniform = rows.filter(isUniform).map((row) => html("code", {}, `${row.name} = ${row.texts[lanesOf(step.lanes)[0]]}`));
  const fact = (name, id, ...parts) => parts.flat().some(Boolean) && [html("dt", {}, name), html("dd", { id }, parts)];
  const facts = html("dl", { "aria-live": "polite" },
    fact("step", "step", `${step.number + 1}, under ${nameOf(track)}, in ${track.recording.warps[step.warp]}`),
    fact("source", "line", html("b", {}, `${baseName(line.file)}:${line.line}`), text && highlighted(text.trim()),
      callers.map((caller) => html("span", { class: "faint" }, `from ${baseName(caller.file)}:${caller.line}`))),
    fact(statement.label.startsWith("0x") ? "SASS" : "PTX", "instruction", html("code", {}, statement.text), html("span", { class: "faint" }, `@${statement.label}`)),
    fact("active", "mask", html("code", {}, html("b", {}, hex(step.lanes))), html("code", { class: "bits" }, bits.join(" ")), html("span", {}, laneList(step.lanes))),
    fact("means", "meaning", sentencesOf(track, step).length > 0 && html("span", {}, prose(sentencesOf(track, step).join(" ")))),
    fact("in all", "uniform", uniform),
  );
  replace("inspector", html("div", {}, facts, valueTable(rows.filter((row) => !isUniform(row)), step)), restOfWarp(track, step));
}
