// Text only ever enters the page as text nodes, so markup in a reply or a document stays text.

export const byId = (id) => document.getElementById(id);

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const folded = (summary, ...children) =>
  el("details", {}, el("summary", {}, summary), ...children);

export const count = (number) => number.toLocaleString("en");

export const seconds = (value) =>
  value < 100 ? `${value.toFixed(value < 10 ? 2 : 1)} s` : `${count(Math.round(value / 60))} min`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

// Wraps a handler, so that what goes wrong in it is shown.
export const reporting = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  byId("error").hidden = true;
  try {
    await work(event);
  } catch (error) {
    Object.assign(byId("error"), { textContent: error.message, hidden: false });
  }
};
