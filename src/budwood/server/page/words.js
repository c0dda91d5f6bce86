// Figures and messages, as a person reads them.

export const count = (number) => number.toLocaleString("en");

export const some = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;

export const seconds = (value) =>
  value < 100 ? `${value.toFixed(value < 10 ? 2 : 1)} s` : `${count(Math.round(value / 60))} min`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

// Sums of binary fractions end in noise, such as 0.30000000000000004.
export function valueWords(value) {
  const isFraction = typeof value === "number" && !Number.isInteger(value);
  return value?.rawJSON ?? String(isFraction ? Number(value.toPrecision(15)) : (value ?? ""));
}

// A first word that is a name in code, such as unit_price, stays as it is.
export const sentence = (text) =>
  text.replace(/^[a-z](?![a-z]*_)/, (first) => first.toUpperCase()).replace(/\.?$/, ".");

export const shortened = (text, most = 80) =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;

export const documentName = (path) => path.replace(/^upload:/, "");

export function progressWords({ task, done, total, unit }) {
  const amount = unit === "bytes" ? size : count;
  return `${task}: ${amount(done)} of ${amount(total)}${unit === "tokens" ? " tokens" : ""}`;
}

// The library's advice names commands. These are the page's ways to do the same.
const ADVICE = [
  [
    /use `budwood library correct`, or learn with --replace/,
    "correct that entry, or teach this again with “Replace”",
  ],
  [/learn (the new one )?with --replace/, "teach this again with “Replace”"],
  [/with `budwood learn --replace`/, "with “Replace” in the Library"],
  [/look at its rows with --approve/, "teach it from the form, which shows its rows"],
  [
    /with `budwood learn`, or keep only this answer with `budwood library correct`/,
    "in the Library, or keep only this answer with “Correct”",
  ],
  [
    / ?(Give it with --answer|`budwood library \w+` (shows|lists)[^.]*|\/api\/documents lists them)\./,
    "",
  ],
  [/; see --retry/, ""],
];

export const forThePage = (message) =>
  ADVICE.reduce((text, [command, here]) => text.replace(command, here), message);
