// Serves one request for `SoftToken`. SoftHSM reads its configuration from the process's environment.
import * as graphene from 'graphene-pk11';

export interface TokenObject {
  readonly label: string;
  readonly application?: string;
  readonly value: Buffer;
}

export interface ObjectRequest {
  readonly module: string;
  readonly pin: string;
  readonly create?: readonly TokenObject[];
  readonly destroyLabels?: readonly string[];
  readonly destroyPaths?: readonly string[];
  readonly read?: boolean;
}

function serve(request: ObjectRequest): TokenObject[] {
  const module = graphene.Module.load(request.module);
  module.initialize();
  const session = module
    .getSlots(0)
    .open(graphene.SessionFlag.SERIAL_SESSION | graphene.SessionFlag.RW_SESSION);
  session.login(request.pin);
  const data = { class: graphene.ObjectClass.DATA, token: true };
  const labels = new Set(request.destroyLabels);
  const paths = new Set(request.destroyPaths);
  const existing = [...session.find(data)];
  for (const object of existing) {
    const label = String(object.get('label'));
    if (labels.has(label) || paths.has(label) || paths.has(label.replace(/\/[^/]*$/, ''))) object.destroy();
  }
  for (const object of request.create ?? [])
    session.create({ ...data, private: true, modifiable: true, ...object });
  const read = request.read ? existing : [];
  const objects = read.map((object) => object.getAttribute({ label: null, application: null, value: null }));
  module.finalize();
  return objects as TokenObject[];
}

process.on('message', (request: ObjectRequest) => process.send?.(serve(request)));
