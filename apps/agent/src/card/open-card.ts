import { CardError } from './card.ts';
import { Pkcs11Card, type Locate } from './pkcs11-card.ts';
import { SupervisedDriver, type DriverOptions } from './supervised-driver.ts';
import { tokenName, type TokenInfo } from './token-info.ts';
import { DEFAULT_LOCK_FOLDER, lockToken, type TokenLock } from './token-lock.ts';

interface OpenCardOptions extends DriverOptions {
  /** Or a way to ask for it, used only once the token is found and free. */
  readonly pin: string | ((token: TokenInfo) => Promise<string>);
  /** The token's name or label. Needed only when the module has several. */
  readonly token?: string;
  readonly allowFinalTry?: boolean;
}

/** An agent needs longer than this from taking its lock to reading the token. */
const CONTAINER_CHECK_MS = 100;

type OpenCard = Pkcs11Card & { close(): Promise<void> };

/** Finds the one token that `matches`, whatever slot it is in now. */
export function locator(driver: SupervisedDriver, matches: (token: TokenInfo) => boolean): Locate {
  return async () => {
    const [token, ...others] = (await driver.call('listTokens')).filter(matches);
    if (!token) throw new CardError('locate', 'CKR_TOKEN_NOT_PRESENT');
    if (others.length > 0) throw new CardError('locate', 'TOKEN_AMBIGUOUS');
    return token;
  };
}

function choose(tokens: TokenInfo[], wanted: string | undefined): TokenInfo {
  const usable = tokens.filter((token) => !token.blank);
  const [token, ...others] = usable.filter(
    (each) => !wanted || wanted === tokenName(each) || wanted === each.label,
  );
  if (token && others.length === 0) return token;
  if (usable.length === 0) {
    throw new Error(
      "The module has no initialised token. Is it plugged in, and is no agent's pod on this machine holding its reader?",
    );
  }
  const names = usable.map((each) => `${tokenName(each)} (${each.label})`).join(', ');
  throw new Error(`${token ? 'Several tokens match' : 'No token matches'}. Choose one of: ${names}`);
}

/** The module's initialised tokens. It needs no PIN. */
export async function listTokens(options: DriverOptions): Promise<TokenInfo[]> {
  const driver = new SupervisedDriver(options);
  try {
    return (await driver.call('listTokens')).filter((token) => !token.blank);
  } finally {
    await driver.close();
  }
}

/** Locks a token and logs in, with one try at most. */
export async function openCard(options: OpenCardOptions): Promise<OpenCard> {
  let lock: TokenLock | undefined;
  let checkedAt = -Infinity;
  const driver = new SupervisedDriver({
    ...options,
    // An agent in a pod cannot see this process, so this one gives way, even to an agent that starts later.
    beforeCall() {
      if (!lock || performance.now() - checkedAt < CONTAINER_CHECK_MS) return;
      lock.checkContainers();
      checkedAt = performance.now();
    },
  });
  const close = async () => {
    await driver.close();
    await lock?.[Symbol.asyncDispose]();
  };
  try {
    const token = choose(await driver.call('listTokens'), options.token);
    const name = tokenName(token);
    lock = await lockToken(
      options.env?.HSM_LOCK_DIR ?? process.env.HSM_LOCK_DIR ?? DEFAULT_LOCK_FOLDER,
      name,
    );
    lock.checkContainers();
    const card = new Pkcs11Card(
      driver,
      locator(driver, (each) => tokenName(each) === name),
      token,
    );
    await card.login(typeof options.pin === 'string' ? options.pin : await options.pin(token), options);
    return Object.assign(card, { close });
  } catch (error) {
    await close();
    throw error;
  }
}
