// How each client fared in the whole run, beside a baseline if there is one.

/** @import {Client, Standing} from "../answers.js" */
import { create } from "./dom.js";
import { badge } from "./looks.js";

const MOST_ROWS = 8;
const FIGURES = ["p50", "p99", "failed", "429s"];

/** @param {Client[]} clients @param {Standing} [baseline] */
export function scoreboard(clients, baseline) {
  const head = [
    create("th", {}, "client"),
    ...FIGURES.map((name) => create("th", { className: "figure" }, name)),
    create("th", {}, "objective"),
  ];
  const rows = clients.slice(0, MOST_ROWS).map((client) =>
    row(
      client,
      baseline?.clients.find((it) => it.name === client.name),
    ),
  );
  const more = clients.length > MOST_ROWS ? `. The report has ${clients.length - MOST_ROWS} more clients` : "";
  const caption = create(
    "caption",
    {},
    `The whole run${baseline ? ", before → after" : ""}. p50 and p99 leave out failures${more}`,
  );
  const table = create(
    "table",
    {},
    caption,
    create("thead", {}, create("tr", {}, ...head)),
    create("tbody", {}, ...rows),
  );
  return create("div", { className: "table scoreboard", tabIndex: 0 }, table);
}

/** @param {Client} client @param {Client} [before] */
function row(client, before) {
  const about = [
    client.levels.length ? `in ${client.levels.join(", ")}` : "",
    client.is_culprit ? "holds most seats" : "",
  ];
  const name = create("td", {}, badge(client.task), client.name, create("small", {}, about.filter(Boolean).join(", ")));
  const figures = client.figures.map((now, column) =>
    create("td", { className: "figure" }, ...change(before?.figures[column], now)),
  );
  const cause = client.is_missed ? create("small", {}, client.main_cause) : "";
  const objective = create("td", {}, ...change(before && judgement(before), judgement(client)), cause);
  return create("tr", { className: client.is_missed ? "bad" : "" }, name, ...figures, objective);
}

/** @param {Client} client */
const judgement = (client) => (client.is_missed ? "MISSED" : client.has_objective ? "met" : "none");

/** @param {string|undefined} before @param {string} now */
const change = (before, now) =>
  before === undefined || before === now
    ? [now]
    : [create("span", { className: "before" }, `${before} →`), " ", create("b", {}, now)];
