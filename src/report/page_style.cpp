#include "report/page.h"

namespace trainer {

const std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2330; --soft: #667085;
  --rule: #e4e7ec; --good: #1f9d6b }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --ink: #e8ebf0; --soft: #98a2b3; --rule: #2e3542 } }
.s0 { --c: #2f6fde } .s1 { --c: #ee8a1d } .s2 { --c: #9b5de5 } .s3 { --c: #e5484d }
.s4 { --c: #14a3a3 } .s5 { --c: #c9a400 } .s6 { --c: #98a2b3 }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 20px 14px; max-width: 1040px; background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px } h2 { margin: 0 0 10px; font-size: 17px } p { margin: 4px 0 }
section { margin-top: 14px; padding: 16px; border: 1px solid var(--rule); border-radius: 10px;
  background: var(--card) }
.soft, figcaption, th { color: var(--soft); font-size: 13px; font-weight: 400 }
.verdict { border-left: 5px solid var(--c) } .verdict h2 { margin-bottom: 4px }
.tiles { display: flex; flex-wrap: wrap; gap: 10px 36px } .tiles b { display: block; font-size: 22px }
.charts { display: grid; gap: 14px 24px; grid-template-columns: repeat(auto-fit, minmax(280px, 1fr)) }
.pairs { grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)) }
.charts .chart { max-width: 500px }
figure { margin: 0 } figcaption b { color: var(--ink); font-size: 14px; margin-right: 12px }
svg { width: 100% } svg text { fill: var(--soft); font-size: 11px }
.grid { stroke: var(--rule) } .best { stroke: var(--good); stroke-width: 1.5 }
.drop { stroke: var(--soft); stroke-dasharray: 3 3 }
.line { fill: var(--c); stroke: var(--c) } polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round }
.dashed polyline { stroke-dasharray: 5 3 } .line:hover polyline { stroke-width: 3.5 }
.key.dashed::before { background: none; border: 2px dotted var(--c) }
dl { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 3px 18px; margin: 8px 0 0; font-size: 13px }
dt { color: var(--soft) } dd { margin: 0; white-space: pre-line } summary { cursor: pointer }
.runs { min-width: 100% } .runs td, .runs th { white-space: nowrap; padding: 4px 10px }
.runs .words { text-align: left } .runs td.words { white-space: normal; min-width: 7em }
.runs tbody { border-top: 1px solid var(--rule) } .runs .mean { font-weight: 600 }
.runs .leads { color: var(--good); font-weight: 600 }
.key { margin-right: 12px; display: inline-block }
.key::before { content: ""; display: inline-block; width: 9px; height: 9px; margin-right: 5px;
  border-radius: 2px; background: var(--c) }
.rows { display: grid; grid-template-columns: minmax(0, auto) minmax(90px, 1fr) minmax(0, auto);
  gap: 6px 14px; align-items: center; margin-top: 8px }
.bar { display: flex; height: 14px; border-radius: 3px; overflow: hidden }
.bar i { background: var(--c) }
.scroll { overflow-x: auto } .scroll svg { min-width: 560px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
td, th { padding: 4px 8px; text-align: right; font-size: 13px }
.turned { writing-mode: vertical-rl; transform: rotate(180deg); text-align: left; vertical-align: middle }
.pictures { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(108px, 1fr)) }
.triples { display: grid; gap: 14px 28px; grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr)) }
.triples .pictures { gap: 6px; grid-template-columns: repeat(3, 1fr) }
img { display: block; width: 100%; border-radius: 4px; image-rendering: pixelated }
.pictures figcaption { white-space: pre-line; font-size: 12px; margin-top: 3px }
@media (max-width: 520px) {
  .tiles { display: grid; grid-template-columns: 1fr 1fr; gap: 10px }
  .rows, .rows .soft { gap: 6px 8px; font-size: 12px } td, th { padding: 4px; font-size: 11px } }
)css";

}  // namespace trainer
