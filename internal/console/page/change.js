// Replay, discard and restore: a preview, a confirmation, and the execution's progress.
import { callAPI } from './api.js';
import {
  createButton,
  formatCount,
  dialog,
  createElement,
  formatNumber,
  removeEmpty,
  createErrorSection,
  createSelect,
  showDialog,
  createTable,
} from './dom.js';

const actionLabels = {
  replay: ['Replay', 'event', 'delivered'],
  discard: ['Discard', 'dead letter', 'discarded'],
  restore: ['Restore', 'dead letter', 'restored'],
};
const createField = (label, input, attributes = {}) => createElement('label', attributes, label, input);

export function showChangeDialog(action, selection) {
  const [verb, noun] = actionLabels[action];
  const targetSelect = createSelect(
    [
      ['', 'Skip them'],
      ['origin', 'Send each to the destination that failed'],
      ['url', 'Send them to a URL'],
    ],
    '',
    { id: 'target' },
  );
  const urlInput = createElement('input', { id: 'to', type: 'url', placeholder: "The subscriber's URL" });
  const urlField = createField('URL', urlInput, { hidden: true });
  const rate = createElement('input', { id: 'rate', type: 'number', min: 0, step: 'any', placeholder: 'No limit' });
  const reason = createElement('input', { id: 'reason', placeholder: 'Recorded with the user and the time' });
  const output = createElement('div', { id: 'preview', 'aria-live': 'polite' });
  const confirmButton = createButton(verb, () => executePlan(action, plan), {
    id: 'confirm',
    class: 'primary',
    disabled: true,
  });
  let plan;
  let abortController = new AbortController();

  // Only a preview of the form's current values can be confirmed.
  async function updatePreview() {
    abortController.abort();
    const { signal } = (abortController = new AbortController());
    confirmButton.disabled = true;
    urlField.hidden = targetSelect.value !== 'url';
    await new Promise((resolve) => {
      setTimeout(resolve, plan ? 300 : 0);
    }); // debounces input
    if (signal.aborted) return;
    if (rate.validity.badInput) {
      // which would be read as no limit
      output.replaceChildren(createErrorSection(new Error('Events per second must be a number.')));
      return;
    }
    output.replaceChildren(createElement('p', { class: 'muted' }, 'Reading from Kafka…'));
    const request = {
      action,
      selection,
      toOrigin: targetSelect.value === 'origin',
      to: urlField.hidden ? '' : urlInput.value,
      rate: Number(rate.value),
      reason: reason.value,
    };
    const response = await callAPI('plan', request, signal).catch((error) => error);
    if (signal.aborted) return;
    plan = response;
    output.replaceChildren(
      ...removeEmpty(response instanceof Error ? [createErrorSection(response)] : renderPreview(response, verb, noun)),
    );
    confirmButton.textContent = `${verb} ${formatCount(response.count ?? 0, noun)}`;
    confirmButton.disabled = !response.count;
  }

  showDialog(
    verb,
    createElement(
      'div',
      { oninput: updatePreview },
      action === 'replay' && [
        createField('Events not from a Relay', targetSelect),
        urlField,
        createField('Events per second', rate),
      ],
      createField('Reason', reason),
    ),
    output,
    createElement(
      'div',
      { class: 'bar actions' },
      createButton('Close', () => dialog.close()),
      confirmButton,
    ),
  );
  updatePreview();
}

function renderPreview(plan, verb, noun) {
  return [
    createElement('h3', {}, 'Preview'),
    createElement(
      'p',
      {},
      `Would ${verb.toLowerCase()} ${formatCount(plan.count, noun)}.`,
      plan.action === 'discard' && ' Nothing is deleted, and it can be undone.',
    ),
    plan.routes.length > 0 &&
      createTable(
        [
          ['Count', 'number', (r) => formatNumber(r.count)],
          ['Failed at', 'text', (r) => r.destination || 'unknown'],
          [
            'Go to',
            '',
            (r) =>
              r.left
                ? createElement('span', { class: 'warn' }, `Skipped, because ${r.left}`)
                : createElement('span', { class: 'text' }, r.via),
          ],
        ],
        plan.routes,
      ),
    plan.mixed &&
      createElement(
        'p',
        { class: 'warn' },
        'Warning: events that failed at different destinations would all be sent to that URL.',
      ),
    plan.duplicates > 0 &&
      createElement('p', {}, `Copies of these, to be marked as duplicates: ${formatNumber(plan.duplicates)}.`),
    plan.timedOut > 0 &&
      createElement(
        'p',
        { class: 'warn' },
        `${formatNumber(plan.timedOut)} timed out or have no error recorded, and so may have been delivered already.`,
      ),
    plan.action === 'replay' &&
      plan.count > 0 &&
      createElement('p', { class: 'muted' }, 'A few canaries are sent first. The replay stops if failures recur.'),
  ];
}

function renderProgress(progress, pastTense) {
  const parts = [
    [progress.queued, 'queued in their Relay'],
    [progress.failed, 'failed again'],
    [progress.others, 'already processed by another operator'],
    [progress.left, 'skipped'],
  ];
  return [
    createElement(
      'p',
      {},
      [
        `${formatNumber(progress.done)} of ${formatNumber(progress.planned)} ${pastTense}`,
        ...parts.filter(([n]) => n).map(([n, label]) => `${formatNumber(n)} ${label}`),
      ].join('; '),
      '.',
    ),
    progress.waiting &&
      !progress.ended &&
      createElement('p', { class: 'warn' }, 'Waiting for another operator to finish with this topic.'),
    progress.cancelled &&
      createElement(
        'p',
        { class: 'warn' },
        progress.ended
          ? 'Cancelled. Completed changes are recorded, and are not repeated.'
          : 'Stopping after the requests in flight are recorded…',
      ),
    [...progress.halts, progress.error, !progress.halts.length && progress.lastFailure].map(
      (text) => text && createElement('p', { class: 'error text' }, text),
    ),
  ];
}

async function executePlan(action, { id, count: plannedCount }) {
  const [verb, , pastTense] = actionLabels[action];
  const progressBar = createElement('progress', { max: plannedCount, value: 0, 'aria-label': 'Progress' });
  const output = createElement('div', { id: 'progress', 'aria-live': 'polite' });
  const cancelButton = createButton('Cancel', () => callAPI('cancel', { id }).catch(() => {}), { id: 'cancel' }); // the next poll shows an error
  const preventUnload = (event) => event.preventDefault();
  showDialog(verb, progressBar, output, createElement('div', { class: 'bar actions' }, cancelButton));
  cancelButton.focus();
  dialog.onclose = () => dialog.showModal(); // the progress must stay visible
  addEventListener('beforeunload', preventUnload);
  try {
    for (let progress = await callAPI('run', { id }); ; progress = await callAPI('progress', { id })) {
      progressBar.value = progress.done + progress.queued + progress.failed + progress.others + progress.left;
      output.replaceChildren(...removeEmpty(renderProgress(progress, pastTense)));
      if (progress.ended) break;
      await new Promise((resolve) => {
        setTimeout(resolve, 200);
      });
    }
  } catch (error) {
    output.append(createErrorSection(error));
  }
  removeEventListener('beforeunload', preventUnload);
  dialog.onclose = null;
  const closeButton = createButton('Close', () => dialog.close(), { id: 'finished', class: 'primary' });
  cancelButton.replaceWith(closeButton);
  closeButton.focus();
  dispatchEvent(new Event('changed'));
}
