// Creates elements. Text only ever enters the page as a text node or an attribute, never as markup.

const byId = (id) => document.getElementById(id);
const isGiven = (value) => value !== null && value !== undefined && value !== false && value !== "";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isGiven(value)) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (isGiven(child)) element.append(child);
  }
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const quiet = (...text) => html("p", { class: "quiet" }, text);
const small = (text) => isGiven(text) && html("small", {}, text);
const commas = (...parts) => parts.flat().filter(isGiven).join(", ");
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function facts(pairs) {
  const given = pairs.filter(([, value]) => isGiven(value));
  const entries = given.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  return entries.length > 0 && html("dl", {}, entries);
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
