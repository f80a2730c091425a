// A register's bits as a number: of the type that the code uses, or in the format that the reader has picked.

const FORMATS = ["by type", "hex", "signed", "unsigned", "float"];
const FLOATS = { f16: { bits: 16, digits: 5 }, bf16: { bits: 16, digits: 4 }, f32: { bits: 32, digits: 7 }, f64: { bits: 64, digits: 15 } };
const SAYS_UNSIGNED = /\b(unsigned|size_t|uint\d*(_t)?|(0x[\da-f]+|\d+)ul*)\b/i;

function asFloat(bits, type) {
  if (type === "f16") {
    const [sign, exponent, fraction] = [bits >> 15n, (bits >> 10n) & 31n, bits & 1023n].map(Number);
    const size = exponent === 31 ? (fraction ? NaN : Infinity) : exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
    return sign ? -size : size;
  }
  const view = new DataView(new ArrayBuffer(8));
  view.setBigUint64(0, bits << BigInt(64 - FLOATS[type].bits));
  return type === "f64" ? view.getFloat64(0) : view.getFloat32(0);
}

/** Each way of showing bits has a `name`, and a function that `show`s them. */
const asHex = (size, name = "hex") => ({ name, show: (bits) => "0x" + BigInt.asUintN(size, bits).toString(16) });
const asInteger = (size, isSigned) => ({ name: (isSigned ? "i" : "u") + size, show: (bits) => String(isSigned ? BigInt.asIntN(size, bits) : BigInt.asUintN(size, bits)) });
const guessed = (way) => ({ ...way, name: way.name + "?" });

/** A register may hold several floats, of which the lowest comes first, or a part of one. */
function asFloats(size, type) {
  const { bits: width, digits } = FLOATS[type];
  if (size < width) return asHex(size, `half of ${type}`);
  const one = (bits) => String(Number(asFloat(BigInt.asUintN(width, bits), type).toPrecision(digits))).replace(/^-?\d+$/, "$&.0");
  const count = size / width;
  return { name: count > 1 ? `${type}x${count}` : type, show: (bits) => Array.from({ length: count }, (_, at) => one(bits >> BigInt(at * width))).join("|") };
}

/** `values` are those of the step's lanes, and `line` is the text of its source line. */
function wayOf(register, format, { values, statement, step, isResult, line }) {
  const { bits: size, holds } = register;
  if (size === 1) return { name: "pred", show: (bits) => (bits ? "true" : "false") };
  if (format === "hex") return asHex(size);
  if (format === "float") return size < 16 ? asHex(size) : asFloats(size, holds in FLOATS && FLOATS[holds].bits <= size ? holds : `f${size}`);
  if (format !== FORMATS[0]) return asInteger(size, format === "signed");

  const opcode = statement.text.replace(/^@\S+ /, "").split(" ")[0];
  const isAddress = statement.text.match(/\[[^\]]*\]/)?.[0].split(/[^\w%]/).includes(register.name);
  const isMask = isResult ? /^(vote|activemask|match)/i.test(opcode) : step.action?.members != null && statement.text.endsWith(`${register.name};`);
  if (isAddress || isMask) return asHex(size, isMask ? "mask" : "address");
  const whole = statement.reads.find((it) => it.is_whole);
  if (whole && whole !== register && (isResult || register === statement.reads[0])) return asHex(size, `half of ${whole.holds === "f64" ? "f64" : "64 bits"}`);
  if (holds in FLOATS) return asFloats(size, holds);

  const isPointer = size === 64 && values.some((bits) => bits >> 40n && bits >> 63n === 0n);
  if (holds) return isPointer ? asHex(size) : asInteger(size, holds === "signed");
  const looksFloat = (bits) => bits === 0n || (Math.abs(asFloat(bits, `f${size}`)) > 1e-6 && Math.abs(asFloat(bits, `f${size}`)) < 1e9);
  if (SAYS_UNSIGNED.test(line ?? "") && !isPointer) return guessed(asInteger(size, false));
  if (size >= 32 && /^(mov|shfl|ld|st|selp)\S*\.b\d+$/.test(opcode) && values.some(Boolean) && values.every(looksFloat)) return guessed(asFloats(size, `f${size}`));
  return isPointer ? asHex(size) : guessed(asInteger(size, true));
}
