// The chosen step in full: its line, its instruction, its lanes, their values, and the rest of the warp.

/** The steps of `other` in which each lane runs the same statement for the same time. */
function twinsOf(track, step, other) {
  if (other.recording !== track.recording) return [];
  const turns = rowOf(track.recording, step.turns);
  const alike = other.steps.filter((it) => it.warp === step.warp && it.statement === step.statement);
  const theirs = alike.map((it) => rowOf(track.recording, it.turns));
  return LANES.map((lane) => alike.find((it, at) => has(it.lanes & step.lanes, lane) && theirs[at][lane] === turns[lane]));
}

/** Each has a name, a type, and a text and a style for each lane. `other` is the run that values are held against. */
function valueRows(track, step, other, format, line) {
  const { recording } = track;
  const [statement, { action }, doers] = [recording.code[step.statement], step, doersOf(step)];
  const twins = other ? twinsOf(track, step, other) : [];
  const arrivals = [];
  const registers = [...statement.reads, ...statement.writes].map((register, at) => {
    const [values, isResult] = [rowOf(recording, step.values[at]), at >= statement.reads.length];
    const known = lanesOf(step.lanes).map((lane) => values[lane]).filter((bits) => bits !== undefined);
    const { name: type, show } = wayOf(register, format, { values: known, statement, step, isResult, line });
    const theirs = LANES.map((lane) => twins[lane] && rowOf(recording, twins[lane].values[at])[lane]);
    const differs = (lane) => values[lane] !== undefined && theirs[lane] !== undefined && theirs[lane] !== values[lane];
    const row = (name, values, styles = []) => ({ name, type, isResult, texts: values.map((bits) => (bits === undefined ? "?" : show(bits))), styles });
    if (register.is_whole && action?.route) {
      const { sources } = meetingOf(recording, step);
      arrivals.push({ ...row("with both halves", sources.map((source) => (has(step.lanes, source) ? values[source] : undefined))), isResult: true });
    }
    // The rows of the whole value and of the lanes that are read say more than these.
    const saysLittle = action?.route && format === FORMATS[0] && (type.startsWith("half of") && statement.reads.some((it) => it.is_whole) || register.bits === 1 && isResult);
    if (saysLittle && !lanesOf(step.lanes).some(differs)) return [];
    const own = row(`${register.name} ${isResult ? "after" : ""}`.trim(), values, LANES.map((lane) => differs(lane) && "differs"));
    return lanesOf(step.lanes).some(differs) ? [own, { ...row(`  under ${nameOf(other)}`, theirs), type: "" }] : [own];
  });
  const lanewise = (name, text, wrong) => ({
    name,
    type: "",
    texts: LANES.map((lane) => (has(doers, lane) ? text(lane) : "·")),
    styles: LANES.map((lane) => has(wrong, lane) && "wrong"),
  });
  const extra = [];
  if (action?.kind === "access") {
    const offsets = rowOf(recording, action.offsets);
    const offset = (bits) => (bits >> 32n && bits >> 63n === 0n ? asHex(64) : asInteger(64, true)).show(bits);
    extra.push(lanewise("at byte", (lane) => offset(offsets[lane]), action.bad));
  } else if (action?.route) {
    const { sources, readAbsent } = meetingOf(recording, step);
    extra.push(lanewise("from lane", (lane) => (has(action.route.clamped, lane) ? "own" : String(sources[lane])), readAbsent));
  }
  // An address in a register says less than the byte that it comes to.
  const address = action?.kind === "access" ? statement.text.match(/\[([%\w]+)/)?.[1] : null;
  const reads = registers.slice(0, statement.reads.length).flat().filter((row) => row.name !== address || row.styles.some(Boolean));
  return [...reads, ...extra, ...registers.slice(statement.reads.length).flat(), ...arrivals];
}

/** With `count` lanes side by side. The type is no text of the row's, so that copying the table copies names and values. */
function valueTable(rows, step, count) {
  const part = (lanes) => [
    html("tr", { class: "lanes" }, html("th", {}, "lane"), lanes.map((lane) => html("th", {}, lane))),
    rows.map(({ name, type, texts, styles }) => {
      const cell = (lane) => (has(step.lanes, lane) ? html("td", { class: styles[lane] }, texts[lane]) : html("td", { class: "faint" }, "·"));
      return html("tr", {}, html("th", { "data-type": type }, name), lanes.map(cell));
    }),
  ];
  const parts = LANES.filter((lane) => lane % count === 0).map((first) => LANES.slice(first, first + count));
  return html("table", { id: "values" }, html("tbody", {}, parts.filter((lanes) => maskOf(lanes) & step.lanes).map(part)));
}

/** Before Volta: the reconvergence stack, from the top. Since: where each group of lanes is. */
function restOfWarp({ recording, has_stack }, step) {
  const where = (statement) => {
    const { lines: [{ file, line }], label } = recording.code[statement];
    return `${file === recording.code[step.statement].lines[0].file ? "line " : baseName(file) + ":"}${line} @${label}`;
  };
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
  const rows = valueRows(track, step, other, format, text);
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
  const [inspector, box, varying] = [byId("inspector"), html("div", { class: "values" }), rows.filter((row) => !isUniform(row))];
  // It keeps the room that it has had, up to a point, so that the timelines do not jump at every step.
  inspector.style.minHeight = inspector.firstChild ? `min(${inspector.offsetHeight}px, 34vh)` : "";
  replace("inspector", facts, restOfWarp(track, step), box);
  const counts = step.lanes & 0xffff && step.lanes >>> 16 ? [32, 16, 8, 4, 2] : [16, 8, 4, 2];
  for (const count of varying.length > 0 ? counts : []) {
    box.replaceChildren(valueTable(varying, step, count));
    if (box.scrollWidth <= box.clientWidth) break;
  }
}
