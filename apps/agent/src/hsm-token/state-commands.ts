import type { Room } from '@hsm/protocol/secret';
import { Failure } from '@hsm/terminal/failure';
import { count, fields, note, say, table, warn } from '@hsm/terminal/output';
import { confirm } from '@hsm/terminal/prompts';
import { show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { listTokens } from '../card/open-card.ts';
import { tokenName } from '../card/token-info.ts';
import { incompleteness, liveSecrets } from './held-secrets.ts';
import { openSession, run, type TokenOptions } from './session.ts';

export function addStateCommands(program: Command): void {
  run(program.command('tokens').description("List the module's tokens; needs no PIN"), tokens);
  run(program.command('info').description('Describe the token and the room left on it'), info);
  run(
    program.command('verify').description('Read and check every object; fail if any secret is in doubt'),
    verify,
  );
  run(
    program
      .command('accept-damage')
      .description('Give up on damaged and missing pages')
      .option('-y, --yes', 'do not ask first'),
    acceptDamage,
  );
}

async function tokens({ module, output }: TokenOptions): Promise<void> {
  const found = (await listTokens({ module })).map((token) => ({
    name: tokenName(token),
    label: token.label,
    model: token.model,
    pinTries: token.pinTries.toLowerCase(),
  }));
  show(output, { tokens: found }, () =>
    found.length === 0
      ? note('The module has no initialised token.')
      : say(table([['NAME', 'LABEL', 'MODEL', 'PIN TRIES'], ...found.map((token) => Object.values(token))])),
  );
}

async function info(options: TokenOptions): Promise<void> {
  await using session = await openSession(options);
  const { token, store } = session;
  const status = store.status();
  const live = liveSecrets(store);
  const plain = live.filter(([, held]) => held.plain).length;
  const secrets = { sealed: live.length - plain, plain, deleted: store.secrets.size - live.length };
  const { label, manufacturer, model, firmwareVersion } = token;
  const name = tokenName(token);
  show(options.output, { name, label, manufacturer, model, firmwareVersion, secrets, ...status }, () =>
    say(
      fields({
        Token: name,
        Label: label,
        Model: `${manufacturer} ${model} ${firmwareVersion}`,
        Key: status.keyFingerprint || 'none',
        Secrets: `${secrets.sealed} sealed, ${secrets.plain} plain, ${secrets.deleted} deleted`,
        Room: status.room && describeRoom(status.room),
        'Read-only': status.readOnlyReason,
      }),
    ),
  );
  for (const warning of [...status.warnings, incompleteness(store)]) if (warning) warn(warning);
}

function describeRoom({ usedObjects, totalObjects, usedBytes, totalBytes }: Room): string {
  const objects =
    totalObjects > 0 ? `${usedObjects} of ${count(totalObjects, 'object')}` : count(usedObjects, 'object');
  const left =
    totalBytes > 0 ? `about ${count(Math.max(0, totalBytes - usedBytes), 'byte')} left` : 'no known limit';
  return `${left}; ${objects} in use`;
}

/** A session starts by reading every object from the card and checking each page, so this only reports. */
async function verify(options: TokenOptions): Promise<void> {
  await using session = await openSession(options);
  const { damage, warnings, readOnlyReason } = session.store.status();
  const live = liveSecrets(session.store);
  const faults = live.flatMap(([path, { fault }]) => (fault ? { path, message: fault } : []));
  const whole = live.length - faults.length;
  show(options.output, { whole, faults, damage, warnings, readOnlyReason }, () => {
    say(`Read ${count(whole, 'secret')} whole.`);
    for (const { label, message } of damage) say(`${label}: ${message}`, ['red', 'Damaged:']);
    for (const warning of [...warnings, readOnlyReason]) if (warning) warn(warning);
  });
  if (damage.length + faults.length > 0) {
    throw new Failure(
      'failed',
      `${count(damage.length, 'page')} and ${count(faults.length, 'secret')} cannot be read.`,
    );
  }
}

async function acceptDamage(options: TokenOptions & { yes?: boolean }): Promise<void> {
  await using session = await openSession(options);
  const { store } = session;
  const { damage, readOnlyReason } = store.status();
  if (readOnlyReason) throw new Failure('failed', `Nothing was changed: ${readOnlyReason}.`);
  const pages = count(damage.length, 'damaged or missing page');
  if (damage.length > 0 && !options.yes) await confirm(`Give up on what ${pages} held?`, '--yes');
  await store.acceptDamage();
  const [left] = store.status().damage;
  if (left) throw new Failure('failed', `Nothing was changed: ${left.message}.`);
  show(options.output, { setAside: damage.length }, () => say(`Gave up on ${pages}.`));
}
