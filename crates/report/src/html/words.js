// What a step does, in a label for the timeline and in sentences for the inspector.

const baseName = (file) => file.split("/").pop();
const nameOf = (track) => track.title.split(",")[0];
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const splits = ({ action, lanes }) => action?.kind === "branch" && action.taken !== 0 && action.taken !== lanes;

/** How a step is drawn: the style of its cells, their letter, and its labels. Null if it is no event. */
function lookOf(recording, step) {
  const { action } = step;
  switch (action?.kind) {
    case "access": {
      if (action.is_private && !step.marks) return null;
      const name = action.place.match(/`(.*)`/)?.[1] ?? action.place.replace("the buffer in argument", "arg").replace(/^(the|a) /, "");
      return { style: action.verb, letter: action.verb[0].toUpperCase(), labels: [`${action.verb === "atomic" ? "update" : action.verb} ${name}`] };
    }
    case "collective": {
      const { masks } = meetingOf(recording, step);
      const mask = masks.length > 1 ? `${masks.length} masks` : masks.length ? `mask ${hex(masks[0])}` : "no mask";
      return { style: "meet", labels: [action.name, mask, ...(action.route ? [`width ${action.route.width}`] : [])] };
    }
    case "barrier":
      return { style: "meet", letter: "B", labels: [action.waits ? "barrier" : "arrive at barrier"] };
    case "branch":
      return splits(step) ? { style: "flow", letter: "J", lettered: action.taken, labels: ["split: J jumps"] } : null;
    case "begin":
      return { style: "flow", letter: action.work === "wgmma" ? "M" : "C", labels: [`begin ${action.work}`] };
    case "other":
      return { style: "flow", letter: action.name === "exit" ? "E" : "", labels: [action.name === "rejoin" ? "wait to rejoin" : action.name] };
    default:
      return null;
  }
}

const OTHER_SENTENCES = {
  activemask: "The result is the lanes that happen to be here together. Since Volta that may be any part of those on this path.",
  fence: "A fence orders each thread's own accesses. It makes no lane wait for another.",
  exit: "These lanes leave the kernel. No mask or barrier waits for them from now on.",
  rejoin: "These lanes pop the stack, and wait there for the rest of its entry.",
  abort: "The kernel is aborted here.",
};

function sentencesOf({ recording, has_stack }, step) {
  const { action } = step;
  const said = [];
  if (step.guarded) said.push(`The guard is false in ${laneList(step.guarded)}, so nothing happens there.`);
  if (action?.kind === "access") {
    const verb = action.verb === "atomic" ? "atomically updates" : action.verb + "s";
    said.push(`Each lane ${verb} ${action.size} byte${action.size > 1 ? "s" : ""} of ${action.place}.`);
    if (action.bad) said.push(`${capital(lanesThat(action.bad, "have", "has"))} a bad address.`);
  } else if (splits(step)) {
    const sides = `${lanesThat(action.taken, "jump")} and ${lanesThat(step.lanes & ~action.taken, "go", "goes")} straight on`;
    const order = has_stack ? "One side waits on the stack while the other runs." : "The sides may now run in any order.";
    said.push(`The warp splits: ${sides}. ${order}`);
  } else if (action?.kind === "barrier") {
    said.push(has_stack ? "Before Volta a barrier counts warps: any lanes that come stand for all 32."
      : "Since Volta a barrier counts threads: it opens when all that it counts have come.");
  } else if (action?.kind === "collective") {
    said.push(...meetingSentences(recording, step, has_stack));
  } else if (action?.name in OTHER_SENTENCES) {
    said.push(OTHER_SENTENCES[action.name]);
  }
  const { copies, products } = step.in_flight ?? {};
  if (copies) said.push(`The block has ${copies} ${copies > 1 ? "copies" : "copy"} in flight.`);
  if (products) said.push(`The warp has ${products} \`wgmma\` in flight.`);
  return said;
}

function meetingSentences(recording, step, hasStack) {
  const { masks, outsiders, awaited, readAbsent, sources } = meetingOf(recording, step);
  const { route, name } = step.action;
  const said = [];
  if (masks.length === 0) {
    said.push("It has no mask, so it takes whichever lanes happen to be here.");
  } else {
    const named = masks.slice(0, 4).map((mask) => `\`${hex(mask)}\` names ${laneList(mask)}`).join("; ");
    const rule = hasStack ? "who must be at this instruction together" : "who must arrive before any goes on";
    said.push(`The mask says ${rule}${route ? ", not who reads from whom" : ""}: ${named}${masks.length > 4 ? "; and so on" : ""}.`);
    const gone = masks.reduce((all, mask) => all | mask) & ~step.live;
    if (gone) said.push(`Nobody waits for ${laneList(gone)}: exited or missing.`);
    if (outsiders) said.push(`${capital(lanesThat(outsiders, "are", "is"))} not in the mask, so the result is undefined.`);
    else if (awaited) said.push(`${capital(lanesThat(awaited, "are", "is"))} not here${hasStack ? "" : " yet, so these lanes wait"}.`);
    else if (step.blocked & masks[0]) said.push(`These lanes meet ${laneList(step.blocked & masks[0])}, which came earlier.`);
  }
  if (name === "__syncwarp") said.push("It also orders the memory accesses of those lanes.");
  if (route) {
    if (32 % route.width) said.push(`A width of ${route.width} is no power of two, so the result is undefined.`);
    else if (route.width === 32) said.push("With width 32 the warp is one segment.");
    else said.push(`Width ${route.width} cuts the warp into ${32 / route.width} segments, and each counts its lanes from 0.`);
    if (route.clamped) said.push(`${capital(lanesThat(route.clamped, "reach", "reaches"))} out of the segment, and so each keeps its own value.`);
    if (readAbsent) {
      const absent = maskOf(lanesOf(readAbsent).map((lane) => sources[lane]));
      said.push(`${capital(lanesThat(readAbsent, "read"))} from ${laneList(absent)}, absent here: such a value is undefined, and must not be used.`);
    }
  }
  return said;
}
