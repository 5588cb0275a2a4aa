// Draws each cell's status in each of the earlier runs.

function onNight(cell, night) {
  const letter = cell.nights[night];
  const status = data.statuses[letter.toLowerCase().charCodeAt(0) - "a".charCodeAt(0)];
  const [since, release] = cell.releases.findLast(([first]) => first <= night) ?? [];
  const isNewRelease = since === night && release !== cell.releases[0][1];
  return status && { status, release, isNewRelease, known: letter !== letter.toLowerCase() };
}

function nightCell(cell, night) {
  const found = onNight(cell, night);
  const date = data.nights[night].started.slice(0, 10);
  if (!found) return html("td", { title: `${date}: not run`, "aria-label": "not run" });
  const words = `${date}: ${commas(found.release, found.status, found.known && "known")}`;
  const mark = html("span", { class: `night ${tone(found)}` }, SIGNS[found.status]);
  return html("td", { title: words, "aria-label": words, class: found.isNewRelease && "new-release" }, mark);
}

// The newest run comes first, so that it is visible on a narrow screen.
const nightsShown = [...data.nights.keys()].reverse();

function historyTable(label) {
  const headings = nightsShown.map((night) => {
    const { name, started, finished } = data.nights[night];
    const title = commas(name, !finished && "did not finish");
    return html("th", { scope: "col", title }, html("span", {}, started.slice(5, 10), !finished && "*"));
  });
  return keyboardTable(label, "history", [html("th", { scope: "col" }, "version"), headings]);
}

function addHistoryRow(body, cell) {
  const releases = cell.releases.map(([, release]) => release).reverse();
  const moves = releases.length > 1 || ["latest", "installed"].includes(cell.requested);
  const name = moves ? cell.requested : releaseOf(cell);
  const button = html("button", { type: "button", class: "link", "data-cell": cell.position, tabindex: -1 }, name);
  const listed = [...releases.slice(0, 3), ...(releases.length > 3 ? ["\u2026"] : [])].join(" \u2190 ");
  const heading = html("th", { scope: "row" }, button, small(moves && listed));
  addRow(body, heading, nightsShown.map((night) => nightCell(cell, night)));
}

function* drawHistory(section, table, isShown) {
  for (const series of grouped(cellsIn(table).filter(isShown), seriesKey).values()) {
    const [scroller, body] = historyTable(`${table.title}, ${seriesWords(series[0])}`);
    section.append(html("h3", {}, seriesWords(series[0])), scroller);
    for (const cell of series) {
      addHistoryRow(body, cell);
      yield Math.ceil(data.nights.length / 4);
    }
  }
}
