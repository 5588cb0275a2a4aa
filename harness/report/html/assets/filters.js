// Decides which cells match the filters in the form.

function searchText(cell) {
  cell.searchText ??= [cell.id, cell.version, cell.requested, cell.framework, cell.hardware, cell.status]
    .concat(cell.symptoms, cell.message, cell.known_reason)
    .join(" ")
    .toLowerCase();
  return cell.searchText;
}

function filterOf(chosen) {
  const words = chosen.text.toLowerCase().split(/\s+/).filter(Boolean);
  return (cell) =>
    ["status", "block", "device"].every((key) => !chosen[key] || cell[key] === chosen[key]) &&
    (!chosen.unexpected || cell.unexpected) &&
    (!chosen.changed || cell.changes.length > 0) &&
    words.every((word) => searchText(cell).includes(word));
}
