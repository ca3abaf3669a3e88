// Persists unsubmitted form input in `sessionStorage`, and restores it when the form is rendered again.
//
// A draft holds only the edited fields, each with the `base` value that the edit started from. Restoring is a three-way
// merge into the freshly rendered form, so the form's `expected_version` covers every value in it: a field that
// someone else changed too blocks submission until the user picks one value.
import { createButton, createElement, delegateEvent, findElement, userId } from './dom.js';

const FORM_SELECTOR = 'form[hx-post]';
const FIELD_SELECTOR = ':is(input, select, textarea)[name]:not([type=hidden], [type=password], [type=file], [readonly])';
/** Names of the hidden inputs that identify what a form acts on. */
const IDENTIFIER_PATTERN = /^(?!request_id$)(\w+_id|client|kind|tool)$/;

/** For each form, the field values that count as unedited. */
const baseValues = new WeakMap();
/** For each field with an unresolved merge conflict, the `base` of its draft. */
const conflictBases = new WeakMap();

function loadDrafts() {
  const stored = JSON.parse(sessionStorage.drafts ?? '{}');
  return stored.userId === userId ? stored.drafts : {};
}

/** Deletes the draft if `draft` is undefined. */
function storeDraft(key, draft) {
  sessionStorage.drafts = JSON.stringify({ userId, drafts: { ...loadDrafts(), [key]: draft } });
}

/** The query string is part of the key only where it can determine the form's defaults. */
function getDraftKey(form) {
  const identifiers = [...form.querySelectorAll('[type=hidden]')].filter(({ name }) => IDENTIFIER_PATTERN.test(name)).map(({ name, value }) => `${name}=${value}`);
  const query = identifiers.length || findElement('.selection', form) ? '' : location.search;
  return [location.pathname + query, form.getAttribute('hx-post'), form.closest('dialog')?.id, ...identifiers].join(' ');
}

const isCheckbox = (field) => field.type === 'checkbox';
const getValue = (field) => (isCheckbox(field) ? field.checked : field.value);
const setValue = (field, value) => (field[isCheckbox(field) ? 'checked' : 'value'] = value);
const getFields = (form) => new Map([...form.querySelectorAll(FIELD_SELECTOR)].map((field) => [isCheckbox(field) ? `${field.name}=${field.value}` : field.name, field]));
const getLabel = (field) => field.ariaLabel ?? [...(field.labels[0]?.childNodes ?? [])].find((node) => node instanceof Text)?.data ?? field.name;
export const getValues = (form) => new Map([...getFields(form)].map(([key, field]) => [key, getValue(field)]));

function getBaseValues(form) {
  if (!baseValues.has(form)) {
    // Resetting a clone applies the browser's value sanitization, which `defaultValue` skips.
    const clone = form.cloneNode(true);
    clone.reset();
    baseValues.set(form, getValues(clone));
  }
  return baseValues.get(form);
}

function getEdits(form) {
  const edits = [...getFields(form)].map(([key, field]) => {
    const base = conflictBases.get(field) ?? getBaseValues(form).get(key) ?? false;
    return { key, base, value: getValue(field), label: getLabel(field) };
  });
  return edits.filter(({ base, value }) => base !== value);
}

export const hasEdits = (form) => getEdits(form).length > 0;

export function saveDraft(form) {
  const [fields, edits] = [getFields(form), getEdits(form)];
  if (!fields.size) return;
  const editedKeys = new Set(edits.map(({ key }) => key));
  for (const [key, field] of fields) field.classList.toggle('unsaved', editedKeys.has(key));
  const draft = {
    edits,
    // After a reload, a retry must still carry the id of the attempt whose response was lost.
    requestId: form.elements.request_id.value,
    isDialogOpen: form.closest('dialog')?.open,
    isListed: form.matches('.editor') || edits.some(({ key }) => fields.get(key).matches('textarea')),
    url: location.pathname + location.search,
    title: findElement('h1').textContent,
  };
  storeDraft(getDraftKey(form), edits.length ? draft : undefined);
}

/** Call when the server has accepted `submittedValues`. An editor keeps what was typed while the request was in flight. */
export function commitDraft(form, submittedValues) {
  storeDraft(getDraftKey(form), undefined);
  for (const field of getFields(form).values()) field.classList.remove('unsaved');
  if (!form.matches('.editor')) return;
  baseValues.set(form, submittedValues);
  saveDraft(form);
}

function resolveConflict(field) {
  conflictBases.delete(field);
  field.setCustomValidity('');
}

export function discardDraft(form) {
  form.reset();
  getFields(form).forEach(resolveConflict);
  findElement('.draft', form)?.remove();
  saveDraft(form);
}

function createConflictRow(field, { base, label }, currentValue) {
  conflictBases.set(field, base);
  field.setCustomValidity('Someone else changed this too. Choose "Keep mine" or "Use theirs" first.');
  const checkboxText = currentValue ? 'ticked' : 'not ticked';
  const currentText = isCheckbox(field) ? checkboxText : ([...(field.options ?? [])].find(({ value }) => value === currentValue)?.text ?? currentValue);
  const chooseValue = (value) => {
    setValue(field, value);
    resolveConflict(field);
    row.remove();
    saveDraft(field.form);
  };
  const row = createElement(
    'div',
    { className: 'conflict' },
    createElement('p', { className: 'lines' }, createElement('strong', {}, label), ` was changed meanwhile to: ${currentText || '(empty)'}`),
    createElement('p', { className: 'row' }, createButton('Keep mine', () => chooseValue(getValue(field))), createButton('Use theirs', () => chooseValue(currentValue))),
  );
  return row;
}

/** Adds a checkbox for a selected row that the current filter or page omits, so that it stays visible and is submitted. */
function appendSelectedRow(selection, { key, label }) {
  const [, name, value] = key.match(/^(.*?)=(.*)$/s);
  selection.append(createElement('label', { className: 'choice' }, createElement('input', { type: 'checkbox', name, value, checked: true, ariaLabel: label }), label));
}

function restoreDraft(form, draft) {
  const [fields, currentValues, selection, conflictRows] = [getFields(form), getBaseValues(form), findElement('.selection', form), []];
  for (const edit of draft.edits) {
    const [field, currentValue] = [fields.get(edit.key), currentValues.get(edit.key)];
    if (!field) {
      if (selection && edit.value === true) appendSelectedRow(selection, edit);
      continue;
    }
    if (field.options && ![...field.options].some(({ value }) => value === edit.value)) continue;
    setValue(field, edit.value);
    if (form.matches('.editor') && currentValue !== edit.base && currentValue !== edit.value) conflictRows.push(createConflictRow(field, edit, currentValue));
  }
  if (hasEdits(form)) {
    form.elements.request_id.value = draft.requestId;
    if (form.matches('.editor, dialog form')) {
      const summary = createElement('p', { className: 'spread' }, 'Your unsaved edits were restored.', createButton('Discard', () => discardDraft(form)));
      form.prepend(createElement('div', { className: 'draft callout warn', role: 'status' }, summary, ...conflictRows));
    }
    if (draft.isDialogOpen) form.closest('dialog').showModal();
  }
  saveDraft(form);
}

/** Links to the pages of `drafts`, whose forms are not on this page. */
function listDrafts(drafts) {
  for (const [key, { isListed, url, title }] of Object.entries(drafts)) {
    if (!isListed) continue;
    const deleteDraft = () => {
      storeDraft(key, undefined);
      row.remove();
    };
    const row = createElement('p', { className: 'spread' }, createElement('a', { href: url }, `Unsaved: ${title}`), createButton('Forget', deleteDraft));
    findElement('#drafts').append(row);
  }
}

export function initializeDrafts() {
  const drafts = loadDrafts();
  // Deletes the drafts of a user who was signed in before in this tab.
  sessionStorage.drafts = JSON.stringify({ userId, drafts });
  for (const form of document.querySelectorAll(`${FORM_SELECTOR}:has(${FIELD_SELECTOR}, .selection)`)) {
    const key = getDraftKey(form);
    if (drafts[key]) restoreDraft(form, drafts[key]);
    delete drafts[key];
  }
  listDrafts(drafts);

  for (const type of ['input', 'change']) delegateEvent(type, FORM_SELECTOR, saveDraft);
  delegateEvent('click', `${FORM_SELECTOR} [data-close]`, (button) => discardDraft(button.form));
  delegateEvent('submit', '#sign-out', () => sessionStorage.removeItem('drafts'));
  const saveDialogState = (dialog) => {
    for (const form of dialog.querySelectorAll(`${FORM_SELECTOR}:has(.unsaved)`)) saveDraft(form);
  };
  // `close` does not bubble.
  delegateEvent('close', 'dialog', saveDialogState, { capture: true });
}
