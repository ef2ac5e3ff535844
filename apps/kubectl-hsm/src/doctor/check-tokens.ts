import type { DeviceOverview, TokenOverview } from '@hsm/api/rest/device-schemas';
import { fullness, NEARLY_FULL } from '@hsm/api/room';
import { shellWord } from '@hsm/api/shell-word';
import { refOf } from '@hsm/runtime/kube/kind';
import { count } from '@hsm/terminal/output';
import { mirrorAdvice } from '../commands/mirror.ts';
import { roomLeft } from '../commands/token-table.ts';
import { type Finding, findingsOf } from './finding.ts';

export function checkTokens(device: DeviceOverview): Finding[] {
  return [
    ...device.tokens.filter(({ trust }) => trust !== 'forgotten').flatMap(checkToken),
    ...checkMirroring(device),
  ];
}

function checkToken(token: TokenOverview): Finding[] {
  const { ok, warning, fault } = findingsOf('Token');
  const pin = findingsOf('PIN');
  const name = `${token.serial} on ${token.node}`;
  const serial = shellWord(token.serial);
  if (token.trust === 'waiting') {
    return [warning(`${name} waits for approval`, `If it is yours: kubectl hsm devices approve ${serial}`)];
  }
  if (token.state === 'Absent') {
    return [fault(`${name} is away`, `Plug it in. If it is lost: kubectl hsm devices forget ${serial}`)];
  }
  if (token.state === 'Blank') return [fault(`${name} is blank`, `kubectl hsm provision ${serial}`)];
  if (token.state === 'Locked') return [pin.fault(`${name} is locked`, `kubectl hsm unblock ${serial}`)];
  if (token.state === 'PinRejected') return [pin.fault(`${name} rejected the PIN`, token.message)];
  if (token.state === 'NeedsLogin') return [pin.fault(`${name} is not logged in`, token.message)];
  if (!token.available) return [fault(`${name} cannot be used`, token.message)];

  const findings = [ok(`${name} accepted the PIN and holds ${count(token.secrets ?? 0, 'secret')}`)];
  if (token.damage.length > 0) {
    findings.push(
      fault(
        `${name} has ${count(token.damage.length, 'unreadable object')}`,
        `Check that a mirror or a backup has every secret, then: kubectl hsm devices accept-damage ${serial}`,
      ),
    );
  }
  if (token.readOnlyReason) findings.push(warning(`${name} cannot be written`, token.readOnlyReason));
  if ((fullness(token) ?? 0) >= NEARLY_FULL) {
    findings.push(
      warning(`${name} has ${roomLeft(token)} of its room left`, 'Delete secrets that are no longer used.'),
    );
  }
  return [...findings, ...token.warnings.map((text) => warning(`${name}: ${text}`))];
}

function checkMirroring(overview: DeviceOverview): Finding[] {
  const { ok, warning, fault } = findingsOf('Mirroring');
  const { device, tokens, mirror } = overview;
  const approved = tokens.filter(({ trust }) => trust === 'approved');
  if (approved.length < 2) return [];
  const findings = mirror.errors.map((error) => fault(`${device}: ${error}`, 'kubectl hsm mirror sync'));
  if (mirror.policy === 'None') {
    const { namespace, name } = refOf(device);
    findings.push(
      warning(
        `${device} has ${approved.length} tokens that are not mirrored, so losing one may lose secrets`,
        `kubectl -n ${namespace} patch hsmdevice ${name} --type=merge -p '{"spec":{"mirroring":{"policy":"Active"}}}'`,
      ),
    );
  } else if (mirror.differing > 0) {
    findings.push(
      warning(`${device}: tokens differ on ${count(mirror.differing, 'path')}`, mirrorAdvice(overview)),
    );
  }
  const compared = findings.length === 0 && approved.every(({ available }) => available);
  return compared ? [ok(`${device}: ${approved.length} tokens agree`)] : findings;
}
