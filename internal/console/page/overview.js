// The sinks and the Relays.
import { callAPI } from './api.js';
import { formatAge, createElement, formatLink, formatNumber, createTable } from './dom.js';

const backlogColumns = [
  ['Backlog', 'number', (r) => formatNumber(r.backlog)],
  ['Waiting for a retry', 'number', (r) => formatNumber(r.waiting)],
  ['Oldest', 'number', (r) => formatAge(r.oldest)],
];

function renderState(relay) {
  if (relay.problem) return createElement('span', { class: 'error' }, relay.problem);
  if (relay.unowned) return createElement('span', { class: 'error' }, 'No owner replica');
  if (relay.paused) return createElement('span', { class: 'warn' }, 'Paused');
  return (
    relay.outageSince &&
    createElement('span', { class: 'error' }, `Subscriber down for ${formatAge(relay.outageSince)}`)
  );
}

export async function renderOverview(signal) {
  const { sinks, relays, leftBehind } = await callAPI('status', {}, signal);
  if (!sinks.length) return createElement('section', { class: 'empty' }, 'There are no KafkaSinks.');
  return [
    createElement(
      'section',
      {},
      createElement('h2', {}, 'Relays'),
      !relays.length
        ? createElement('p', { class: 'empty' }, 'There are no Relays.')
        : createTable(
            [
              ['Relay', '', (r) => createElement('a', { href: formatLink({ sink: r.sink, relay: r.name }) }, r.name)],
              ...backlogColumns,
              [
                'Dead letters',
                'number',
                (r) => createElement('span', { class: r.dead > 0 && 'error' }, formatNumber(r.dead)),
              ],
              ['Dead-letter sink', '', (r) => r.sink],
              ['State', '', renderState],
            ],
            relays,
          ),
    ),
    leftBehind.length > 0 &&
      createElement(
        'section',
        {},
        createElement('h2', { class: 'warn' }, 'Orphaned backlogs'),
        createElement('p', { class: 'muted' }, 'No Relay reads these topics, so their events are not delivered.'),
        createTable(
          [['Topic prefix', 'text', (r) => r.name], ...backlogColumns, ['State', '', renderState]],
          leftBehind,
        ),
      ),
    createElement(
      'section',
      {},
      createElement('h2', {}, 'KafkaSinks'),
      createTable(
        [
          ['KafkaSink', '', (s) => createElement('a', { href: formatLink({ sink: s.name }) }, s.name)],
          ['Topic', 'text', (s) => s.topic],
        ],
        sinks,
      ),
    ),
  ];
}
